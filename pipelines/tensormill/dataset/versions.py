"""A dataset's numbered versions: committing one, finding one, tagging it, and deleting what none of them uses."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from tensormill.dataset.manifest import (
    FORMAT_VERSION,
    JOURNAL,
    MANIFEST,
    Manifest,
    read_version,
    require_manifest,
    version_numbers,
    version_path,
)
from tensormill.dataset.parts import OLD, PART_FOLDERS, Part, run_of
from tensormill.errors import Refused, Unfinished, nearest
from tensormill.store import disk
from tensormill.store.contract import Damaged, Store, json_bytes, overlapped, read_json, write_json
from tensormill.store.urls import joined

TAGS = "tags.json"


class Version(NamedTuple):
    manifest: Manifest
    tags: list[str]


def kept_versions(store: Store) -> list[Version]:
    """Every version that can be opened, oldest first. The last is the current one."""
    current, tags = require_manifest(store), read_tags(store)
    older = (read_version(store, number) for number in version_numbers(store) if number < current.version)
    return [
        Version(manifest, sorted(name for name, number in tags.items() if number == manifest.version))
        for manifest in (*filter(None, older), current)
    ]


def find_version(store: Store, wanted: int | str | None) -> Manifest:
    """The manifest of a version that is named by its number or by a tag, or else the current one."""
    current = require_manifest(store)
    if wanted is None:
        return current
    if not str(wanted).isdecimal() and wanted not in (tags := read_tags(store)):
        raise Refused(f'{store.at("..")}: no version has the tag "{wanted}"; {nearest(str(wanted), tags)}')
    number = int(wanted) if str(wanted).isdecimal() else tags[str(wanted)]
    if found := current if number == current.version else read_version(store, number):
        return found
    numbers = ", ".join(str(version.manifest.version) for version in kept_versions(store))
    raise Refused(
        f"{store.at('..')}: there is no version {number} (kept: {numbers}). A tag or --keep-versions keeps old ones."
    )


def read_tags(store: Store) -> dict[str, int]:
    try:
        return read_json(store, TAGS, dict[str, int]) or {}
    except Damaged:
        raise Damaged(f"{store}/{TAGS} is damaged. Mend it, or delete it to give up the tags.") from None


def set_tag(store: Store, name: str, version: int | str | None) -> int:
    """Tag a version, which keeps it for good, and return its number. The caller holds the lock."""
    if not name.strip() or name.isdecimal() or not name.isprintable():
        raise Refused(f"{name!r} cannot be a tag. Give printable text that is not just a number, such as paper-v1.")
    number, tags = find_version(store, version).version, read_tags(store)
    if tags.setdefault(name, number) != number:
        raise Refused(f'"{name}" is already the tag of version {tags[name]}. Take it off first, with --delete.')
    write_json(store, TAGS, tags)
    return number


def delete_tag(store: Store, name: str) -> int:
    if name not in (tags := read_tags(store)):
        raise Refused(f'{store.at("..")}: no version has the tag "{name}"; {nearest(name, tags)}')
    number = tags.pop(name)
    write_json(store, TAGS, tags)
    return number


def commit_version(store: Store, draft: Manifest, before: Manifest | None) -> Manifest:
    """Make a draft the version after `before`, the manifest that it was planned from.

    The commit is the creation of the next numbered manifest. If that exists, another driver has committed in the
    meantime, and this one must stop. `manifest.json` is then written as a copy, for programs that read the files.
    """
    if before:
        _keep(store, before)
    damaged = [number for number in version_numbers(store) if not _is_newer(store, number, before)]
    number = max([before.version if before else 0, *damaged]) + 1
    manifest = replace(draft, format_version=FORMAT_VERSION, version=number, write_id=disk.token() + disk.token())
    known = {part.name for part in before.parts} if before else set()
    written = [path for part in manifest.parts if part.name not in known for path in part.files]
    written += [f"{one.folder}/{path}" for one in manifest.combined.values() for p in one.parts for path in p.files]
    store.sync_names(written)
    if not store.put_if_absent(version_path(number), json_bytes(manifest)):
        found = read_version(store, number)  # A retried request whose first answer was lost finds its own write.
        if found is None or found.write_id != manifest.write_id:
            raise Unfinished(f"{store.at('..')}: another build committed version {number} first, so this one stops.")
    write_json(store, MANIFEST, manifest)
    tidy(store, manifest)
    return manifest


def amend_version(store: Store, manifest: Manifest, *, changed: bool) -> None:
    """Finish a build that changed no row. It makes no version, but may have news, such as a moved input."""
    _keep(store, manifest)
    if changed or not _is_published(store, manifest):
        write_json(store, MANIFEST, manifest)
    tidy(store, manifest)


def tidy(store: Store, current: Manifest, *, keep: int | None = None) -> list[int]:
    """Drop the versions that are too old, and return their numbers. Then put each part where it belongs.

    The current version's parts lie in `rows/` and `arrays/`, those that only older versions use lie below `old/`,
    and all others are deleted. Every step can be repeated, so a build that is killed here loses nothing.
    """
    older = [number for number in version_numbers(store) if number < current.version]
    keep, tagged = current.keep_versions if keep is None else keep, set(read_tags(store).values())
    dropped = [number for number in older[: max(0, len(older) - keep)] if number not in tagged]
    for number in dropped:
        store.delete(version_path(number))
    kept = [current, *filter(None, (read_version(store, number) for number in older if number not in dropped))]
    live, used = {part.name for part in current.parts}, {part.name for one in kept for part in one.parts}
    bring_back(store, current.parts)
    folders = (*PART_FOLDERS, f"{OLD}/rows", f"{OLD}/arrays", "combined", "", "exports", "versions")
    entries = dict(zip(folders, overlapped(store, store.names, folders), strict=True))
    combined, aside = {stage.folder for one in kept for stage in one.combined.values()}, {}
    for folder in folders:  # Ledgers go first, so that no ledger outlives its rows.
        unused = []
        for entry in entries[folder]:
            name, path = entry.partition(".")[0], joined(folder, entry)
            if folder == "combined":
                unused += [path] * (path not in combined)
            elif folder in ("", "exports", "versions"):
                unused += [path] * (entry.startswith(".") and entry.endswith(".tmp"))
            elif entry.endswith(".tmp") or (run_of(name) is not None and name not in used):
                unused.append(path)
            elif name in used and name not in live and folder in ("rows", "arrays"):
                aside[path] = f"{OLD}/{path}"
        list(overlapped(store, lambda path: store.delete(path), unused))  # Each deletion confirms the lock anew.
    if aside:
        store.move(aside)
    store.discard([JOURNAL])
    return dropped


def bring_back(store: Store, parts: Iterable[Part]) -> None:
    """Move those of these parts that lie aside back among the live ones."""
    names = {part.name for part in parts}
    paths = [f"{folder}/{entry}" for folder in store.names(OLD) for entry in store.names(f"{OLD}/{folder}")]
    if moves := {f"{OLD}/{path}": path for path in paths if path.partition("/")[2].partition(".")[0] in names}:
        store.move(moves)


def _keep(store: Store, manifest: Manifest) -> None:
    """Give a manifest its numbered file if it lacks one, as a dataset of format 1 does."""
    if read_version(store, manifest.version) is None:
        write_json(store, version_path(manifest.version), replace(manifest, format_version=FORMAT_VERSION))


def _is_newer(store: Store, number: int, before: Manifest | None) -> bool:
    return number > (before.version if before else 0) and read_version(store, number) is not None


def _is_published(store: Store, manifest: Manifest) -> bool:
    try:
        published = read_json(store, MANIFEST, Manifest)
    except Damaged:
        return False
    return published is not None and published.version == manifest.version
