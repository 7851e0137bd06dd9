"""Which files a corpus is made of, and its items: one for each record."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from tensormill import Item, Refused
from tensormill.corpus.inputs.records import NO_TEXT, YEARS, Record
from tensormill.corpus.inputs.sources import JsonLines, OtherTable, Source
from tensormill.corpus.metadata import YEAR
from tensormill.tables import BadRow, Dialect, read_line_blocks
from tensormill.toolkit import find_files, harmless, printable

TEXT, XML, JSON_LINES, TABLE = "text", "xml", "json lines", "table"
_FORMATS = {".txt": TEXT, ".xml": XML, ".tei": XML, ".jsonl": JSON_LINES, ".ndjson": JSON_LINES}
_FORMATS |= dict.fromkeys((".csv", ".tsv", ".parquet"), TABLE)
_PACKINGS = (".gz", ".zst", ".zstd")
_SUFFIXES = tuple(suffix + packing for packing in ("", *_PACKINGS) for suffix in _FORMATS)
_log = logging.getLogger("tensormill")


@dataclass(frozen=True, slots=True)
class Input:
    """`name` is the path below what --input gave."""

    name: str
    path: Path
    format: str

    @property
    def is_one_record(self) -> bool:
        return self.format in (TEXT, XML)

    def source(self, dialect: Dialect) -> Source:
        return (JsonLines if self.format == JSON_LINES else OtherTable)(self.path, self.name, dialect)


def find_inputs(patterns: Sequence[str], dialect: Dialect) -> list[Input]:
    """In the order given. A file that is named twice counts once, and files of one name get their folders' too."""
    found: dict[str, tuple[str, Path]] = {}
    for pattern in patterns:
        for name, path in find_files(pattern, "--input", suffixes=_SUFFIXES):
            found.setdefault(os.path.abspath(str(path)), (name, path))
    uses = Counter(name for name, _ in found.values())
    clashing = [place for place, (name, _) in found.items() if uses[name] > 1]
    common = os.path.commonpath(clashing) if clashing else ""
    return [
        Input(printable(name if uses[name] == 1 else os.path.relpath(place, common)), path, _format_of(path, dialect))
        for place, (name, path) in found.items()
    ]


def list_records(inputs: Iterable[Input], sources: list[Source], dialect: Dialect) -> Iterator[tuple[Item, int]]:
    """Each record's item, and about how many characters it has.

    An item's value is (place in `sources`, line), or why it is bad, or the format of its one file.
    Its key is its id, or else a hash of its text, so that a line put in above it changes nothing.
    """
    keys = _Keys()
    for file in inputs:
        if file.is_one_record:
            yield Item(keys.unique(file.name), file.format, (file.path,)), _size_of(file.path)
            continue
        sources.append(source := file.source(dialect))
        for record in _reviewed(source):
            if isinstance(record, BadRow):
                reason = f"{file.name}, line {record.line}: {record.reason}"
                yield Item(keys.unique(f"{file.name}:{record.line}"), reason), 0
            else:
                key = record.id or "text-" + xxh3_64_hexdigest(record.text.encode(errors="surrogatepass"))
                yield Item(keys.unique(key), (len(sources) - 1, record.line), (), record.version), len(record.text)


class _Keys:
    """Numbers the later uses of a key. It keeps hashes only, since there may be millions."""

    def __init__(self) -> None:
        self._uses: dict[int, int] = {}

    def unique(self, key: str) -> str:
        while True:
            digest = xxh3_64_intdigest(key.encode())
            uses = self._uses[digest] = self._uses.get(digest, 0) + 1
            if uses == 1:
                return key
            key = f"{key} ({uses})"


def _reviewed(source: Source) -> Iterator[Record | BadRow]:
    """A source's records, and then a word about whatever would otherwise be lost in silence."""
    good, bad, textless = 0, 0, None
    no_years, examples = Counter[str](), dict[str, str]()
    for record in (record for block in source.blocks() for record in block.read()):
        if isinstance(record, BadRow):
            bad += 1
            textless = textless or (record.reason if record.reason.startswith(NO_TEXT) else None)
        else:
            good += 1
            for name, year in zip(YEARS, (record.tpq, record.taq), strict=True) if record.tpq or record.taq else ():
                if year.strip() and not YEAR.fullmatch(year.strip()):
                    no_years[name] += 1
                    examples.setdefault(name, f'line {record.line}, column "{name}": {year!r:.40}')
        yield record
    if textless and not good:
        raise Refused(f"{source.name}: every record has {textless}")
    if not good + bad:
        _log.warning("%s has no records.", harmless(source.name))
    for name, count in no_years.items():
        place = harmless(f"{source.name}, {examples[name]}")
        _log.warning("%s is not a year such as -350. Such cells are ignored: %d of %d.", place, count, good)


def _size_of(path: Path) -> int:
    """One that cannot be read is left for its item to report."""
    try:
        return path.stat().st_size
    except OSError:
        return 0


def _format_of(path: Path, dialect: Dialect) -> str:
    """By its suffix, or else by how it starts."""
    name = path.name.lower()
    suffix = os.path.splitext(os.path.splitext(name)[0] if name.endswith(_PACKINGS) else name)[1]
    known = _FORMATS.get(suffix)
    if known not in (None, JSON_LINES):
        return known
    start = next(read_line_blocks(path, dialect.encoding), b"").lstrip()[:4096]
    if b"".join(start.split()).startswith((b'[{"', b"PAR1")):
        return TABLE
    return known or {b"{": JSON_LINES, b"<": XML}.get(start[:1], TEXT)
