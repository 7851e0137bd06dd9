"""Text into character planes, with tiers and duplicate scores."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from tensormill import (
    Batch,
    Columns,
    Combiner,
    Export,
    Field,
    Item,
    ItemError,
    Outage,
    Pipeline,
    Refused,
    Skip,
    setting,
    timed,
)
from tensormill.corpus import duplicates, export, rows, stats
from tensormill.corpus.alphabet import load_alphabet
from tensormill.corpus.drawing import DRAWING
from tensormill.corpus.encoder import MIN_SHARE, encode_groups
from tensormill.corpus.inputs.listing import XML, find_inputs, list_records
from tensormill.corpus.inputs.records import Record
from tensormill.corpus.inputs.sources import Cursor, Source
from tensormill.corpus.inputs.tei import read_tei
from tensormill.corpus.mending import Mend, mender
from tensormill.corpus.metadata import PRISTINE
from tensormill.tables import limits, read_text
from tensormill.toolkit import TableSettings

_BATCH_CHARACTERS = 8 << 20


@dataclass(frozen=True)
class CorpusSettings(TableSettings):
    input: tuple[str, ...] = setting(
        kind="selection", metavar="FILE", help="files, folders or quoted globs: JSONL, Parquet, CSV, text or TEI XML"
    )
    tier: str = setting(PRISTINE, metavar="NAME", help="of records that name none: pristine, repaired or bronze")
    alphabet: str = setting("greek", kind="code", metavar="greek|latin|FILE", help="the letters, marks and punctuation")
    min_share: float = setting(MIN_SHARE, minimum=0, help="skip a record if less of it is in the alphabet's letters")
    mend: tuple[Mend, ...] = setting((), help="clean these up before encoding")


class Corpus(Pipeline):
    """Text into character planes, with tiers and duplicate scores."""

    name = "corpus"
    drawing = DRAWING
    Settings = CorpusSettings
    settings: CorpusSettings
    batch_size = 2048

    def check(self) -> None:
        if not self.settings.tier.strip():
            raise Refused("--tier is empty. Give a name, such as pristine, repaired or bronze.")
        if self.settings.min_share > 1:
            raise Refused(f"--min-share must be from 0 to 1, not {self.settings.min_share:g}.")
        self._alphabet = load_alphabet(self.settings.alphabet)
        self._inputs = find_inputs(self.settings.input, self.settings.dialect)
        self._sources: list[Source] = []

    def __getstate__(self) -> dict[str, Any]:
        """Workers have no use for the list of files, which may be long."""
        return {name: value for name, value in vars(self).items() if name != "_inputs"}

    def items(self) -> Iterator[Item]:
        """The engine sizes a batch by the items before it, so this bounds it for long records after short ones."""
        self._sources, count, characters = [], 0, 0
        for item, size in list_records(self._inputs, self._sources, self.settings.dialect):
            count, characters = count + 1, characters + size
            if characters >= _BATCH_CHARACTERS:
                self.batch_size, count, characters = min(self.batch_size, count), 0, 0
            yield item

    def listed_from(self) -> Sequence[Path]:
        return () if any(file.is_one_record for file in self._inputs) else [file.path for file in self._inputs]

    def schema(self) -> Mapping[str, Field]:
        return rows.SCHEMA

    def info(self) -> Mapping[str, Any]:
        return {"alphabet": msgspec.to_builtins(self._alphabet)}

    def combiners(self) -> Sequence[Combiner]:
        return [duplicates.STAGE]

    def setup(self) -> None:
        self._cursor: Cursor | None = None
        self._mended = mender(self.settings.mend, self._alphabet)

    def process_batch(self, batch: Batch) -> Columns:
        records: dict[int, Record] = {}
        rejected: dict[int, Skip | BaseException] = {}
        with timed("read"):
            for place, item in enumerate(batch):
                try:
                    records[place] = self._read_file(item) if item.files else self._read_line(item)
                except ItemError as error:
                    rejected[place] = error
        if not records:
            return Columns({}, rejected)
        with timed("encode"):
            texts = (self._mended(record.text) for record in records.values())
            encoded = rows.joined(list(encode_groups(texts, self._alphabet, self.settings.min_share)))
        kept = []
        for row, ((place, record), keep) in enumerate(zip(records.items(), encoded.kept.tolist(), strict=True)):
            if keep:
                kept.append(record if record.id else record._replace(id=batch.items[place].key))
            else:
                rejected[place] = rows.skip_of(encoded, row, self._alphabet, self._place(batch.items[place]))
        return Columns(rows.columns_of(kept, encoded, self.settings.tier), rejected)

    def exports(self) -> Mapping[str, Export]:
        return {"shards": export.BY_TIER, "planes": export.ALL_IN_ONE, "stats": stats.EXPORT}

    def usual_exports(self) -> Sequence[str]:
        return ("shards",)

    def _read_file(self, item: Item) -> Record:
        path, encoding = item.files[0], self.settings.encoding
        try:
            if item.value == XML:
                return Record(1, 0, read_tei(path, encoding, item.key))
            return Record(1, 0, read_text(path, encoding, item.key, most_bytes=limits.LINE_BYTES))
        except Refused as error:
            raise ItemError(str(error), str(path)) from error

    def _read_line(self, item: Item) -> Record:
        if isinstance(item.value, str):
            raise ItemError(item.value, "Mend or delete the line, and build again.")
        source, line = self._sources[item.value[0]], item.value[1]
        if self._cursor is None or self._cursor.source is not source:
            self._cursor = Cursor(source)
        try:
            record = self._cursor.read(line)
        except Refused as error:  # the driver could read it, so the record is not at fault
            raise Outage(str(error)) from error
        if not isinstance(record, Record) or record.version != item.version:
            self._cursor = None
            raise Outage(f"{source.path} has changed since the build started")
        return record

    def _place(self, item: Item) -> str:
        return item.key if item.files else f"{self._sources[item.value[0]].name}, line {item.value[1]}"
