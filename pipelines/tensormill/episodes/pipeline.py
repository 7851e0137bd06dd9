"""Telemetry recordings into labelled windows."""

import hashlib
import json
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tensormill import (
    Batch,
    Columns,
    Export,
    Field,
    Item,
    ItemError,
    ItemExport,
    Pipeline,
    Refused,
    Skip,
    Stage,
    timed,
)
from tensormill.episodes.drawing import DRAWING
from tensormill.episodes.exports import exports_with
from tensormill.episodes.grid.labels import UNKNOWN_LABEL, meaning_of
from tensormill.episodes.grid.series import series_of
from tensormill.episodes.progress import Progress
from tensormill.episodes.rejected import Rejected
from tensormill.episodes.rows import rows_of
from tensormill.episodes.schema import schema_of
from tensormill.episodes.settings import EpisodesSettings
from tensormill.episodes.spec.loading import channel_names, parse_spec
from tensormill.episodes.spec.stream import format_of
from tensormill.episodes.store import validation
from tensormill.episodes.store.listing import DEFAULT_HOST, EpisodeLocation, find_episodes, no_episodes
from tensormill.episodes.store.locating import episodes_for, inputs_of, open_location
from tensormill.episodes.streams.jsonl import slow_path_warnings
from tensormill.episodes.streams.label_tables import Label, SharedLabels
from tensormill.episodes.view import view_of
from tensormill.tables import plain_path, read_document
from tensormill.toolkit import TableSettings, compared, counted, load_name

if TYPE_CHECKING:
    from tensormill.toolkit import Dataset, StoredDataset


_MOST_CLOCK_WARNINGS = 3


class Episodes(Pipeline):
    """Telemetry recordings into labelled windows."""

    name = "episodes"
    drawing = DRAWING
    Settings = EpisodesSettings
    settings: EpisodesSettings

    def check(self) -> None:
        settings = self.settings
        self._document = read_document(settings.channels, exact=True)
        spec = parse_spec(self._document, str(settings.channels), settings.channels.parent)
        self._spec = spec.with_dialect(settings.dialect)
        if not settings.store.exists():
            raise Refused(f"--store {settings.store}: no such folder. Check the path.")
        self._reader = load_name(settings.reader, "--reader")
        if self._reader is not None and not (callable(self._reader) and any(one.topic for one in spec.tables)):
            raise Refused(
                '--reader takes a function, and a spec whose streams give a key of its dict as their "topic".'
            )
        view_of(self.info(), **settings.export_options)
        self._unmatched_labels: list[str] = []
        self._clock_warnings = 0

    def stages(self) -> Sequence[Stage]:
        """A class that is added at the end changes no stored row, unless it takes over a label that had a meaning."""
        document, meanings = self._document, list(map(meaning_of, self._spec.classes))
        made_with, shorter = self._made_with(document), []
        for count in range(len(meanings) - 1, 0, -1):
            if meanings[count] in (None, *meanings[:count]):
                break
            labels = {**document["labels"], "classes": document["labels"]["classes"][:count]}
            shorter.append(made_with | {"channels": _content_of({**document, "labels": labels})})
        return [Stage(self.name, made_with, extends=shorter, retries=(UNKNOWN_LABEL,))]

    def _made_with(self, document: Mapping[str, Any]) -> dict[str, Any]:
        """In a scan, --no-include-degraded changes results."""
        settings = self.settings
        return {field.name: getattr(settings, field.name) for field in fields(TableSettings)} | {
            "channels": _content_of(document),
            "include_degraded": settings.include_degraded or settings.validation is not None,
            "max_unpacked_bytes": settings.max_unpacked_bytes,
            "(version)": self.version,
            **compared(settings, "reader"),
        }

    def items(self) -> Iterator[Item]:
        store, table, spec = self.settings.store, self.settings.validation, self._spec
        shared = SharedLabels(spec, [spec.folder, store, Path()]) if spec.labelling.shared else None
        own_files = [self.settings.channels, *([shared.path] if shared else []), *([table] if table else [])]
        in_store = episodes_for(store, spec, has_reader=self._reader is not None, not_episodes=own_files)
        if table is None:
            if not in_store:
                raise no_episodes(store)
            yield from (self._item(found, None, shared) for found in in_store)
            self._unmatched_labels = shared.unused() if shared else []
            return
        listed = validation.read_validation(table, self.settings.dialect)
        by_key = {plain_path(found.key): found for found in in_store}
        for host_id, episode_id, status, samples in listed:
            if status == validation.ACCEPTED or self.settings.include_degraded:
                keys = (plain_path(f"{host}/{episode_id}") for host in (host_id, DEFAULT_HOST))
                absent = EpisodeLocation(host_id, episode_id, store / host_id / f"{episode_id}.tar.zst")
                found = next((by_key[key] for key in keys if key in by_key), absent)
                yield self._item(replace(found, host_id=host_id, episode_id=episode_id), samples, shared)

    def _item(self, found: EpisodeLocation, samples: Mapping[str, str] | None, shared: SharedLabels | None) -> Item:
        """Its paths count from the store, which can so be moved. It holds its own rows of a shared table of labels."""

        def relative(path: Path) -> bytes:
            return os.fsencode(os.path.relpath(str(path), str(self.settings.store)))

        files, streams = inputs_of(found, self._spec)
        more = {
            "members": [(os.fsencode(name), relative(path)) for name, path in found.members.items()],
            "parts": found.parts,
            "group": None if found.group is None else [found.group],
            "labels": shared and [tuple(label) for label in shared.of(found)],
            "streams": streams,
        }
        more = {key: value for key, value in more.items() if value}
        return Item(found.key, (relative(found.path), samples, *([more] if more else [])), files)

    def schema(self) -> Mapping[str, Field]:
        return schema_of(len(self._spec.channels), self._spec.columns, is_extended=self._spec.is_extended)

    def info(self) -> Mapping[str, Any]:
        windowing = self._spec.windowing
        return {
            "channel_names": channel_names(self._spec),
            "classes": list(self._spec.classes),
            "hz": str(windowing.hz),
            "window_points": windowing.window_points,
            "stride_points": windowing.stride_points,
            **({"episode_columns": list(self._spec.columns)} if self._spec.columns else {}),
        }

    def process_batch(self, batch: Batch) -> Columns:
        (item,) = batch
        path, samples, *rest = item.value
        more = rest[0] if rest else {}
        found, strings = self._location(item.key, path, more), dict[str, str]()
        try:
            with timed("unpack"):
                episode = open_location(found, self.settings.max_unpacked_bytes, self._reader)
            strings = episode.strings | (samples or {})
            episode = replace(episode, labels=[Label(*label) for label in more.get("labels", ())])
            series = series_of(episode, self._spec, progress=Progress(item.key, batch.begin))
        except Rejected as rejection:
            note = strings | {"reasons": [rejection.reason]}
            if samples is not None or rejection.curable:
                raise ItemError(str(rejection), note=note) from rejection
            raise Skip(rejection.reason, rejection.detail, note) from rejection
        if series.faults and samples is None and not self.settings.include_degraded:
            verdict = {"status": validation.DEGRADED, "reasons": list(series.faults)}
            raise Skip(validation.DEGRADED, ", ".join(series.faults), strings | verdict)
        self._warn(series.warnings)
        strings |= {name: found.parts.get(name, found.group or "") for name in self._spec.columns}
        return rows_of(series, strings, self._spec)

    def _location(self, key: str, path: bytes, more: Mapping[str, Any]) -> EpisodeLocation:
        store, (host_id, _, episode_id) = self.settings.store, key.partition("/")
        members = {os.fsdecode(name): store / os.fsdecode(path) for name, path in more.get("members", ())}
        (group,) = more.get("group", [None])
        return EpisodeLocation(
            host_id, episode_id, store / os.fsdecode(path), members=members, parts=more.get("parts", {}), group=group
        )

    def _warn(self, warnings: Mapping[str, str]) -> None:
        """The driver shows each text once. Those about clocks name their episode, so only the first few are sent."""
        for reason, text in warnings.items():
            self._clock_warnings += (is_of_clocks := reason.startswith("clocks_disagree"))
            if not is_of_clocks or self._clock_warnings <= _MOST_CLOCK_WARNINGS:
                logging.getLogger("tensormill").warning("%s", text)

    def exports(self) -> Mapping[str, Export | ItemExport]:
        table = {} if self.settings.validation else {"validation": validation.VALIDATION}
        return {**exports_with(self.settings.export_options), **table}

    def remarks(self, stored: "StoredDataset") -> Iterator[str]:
        yield from validation.reasons_counted(stored)
        if names := self._unmatched_labels:
            shown = ", ".join(f'"{name}"' for name in names[:5]) + ", ..." * (len(names) > 5)
            yield f"The table of labels names {counted(len(names), 'episode')} that the store lacks: {shown}"
        yield from slow_path_warnings(self._formats())

    def _formats(self) -> Iterator[str]:
        """The formats that the spec names, and then those of the episodes that are a single table."""
        if not any(stream.topic for stream in self._spec.tables):
            yield from (stream.format for stream in self._spec.tables)
            yield from (format_of(found.path.name) for found in find_episodes(self.settings.store, ()))

    def usual_exports(self) -> Sequence[str]:
        return ("npz",)

    @classmethod
    def open(cls, stored: "StoredDataset", **options: Any) -> "Dataset":
        from tensormill.episodes.dataset import Windows

        return Windows(stored, **options)


def _content_of(document: Mapping[str, Any]) -> str:
    """A spec counts by what it says, not by its layout."""
    return f"content:{hashlib.sha256(json.dumps(document, sort_keys=True, default=str).encode()).hexdigest()[:16]}"
