"""A stream's section of the spec: which table it is, where its time comes from, and how it is written."""

from dataclasses import dataclass, replace
from pathlib import Path

from tensormill import Refused
from tensormill.episodes.spec.section import Section
from tensormill.tables import Dialect

STREAM_KEYS = ("file", "format", "time", "unit", "date", "delimiter", "decimal", "encoding", "date_order")
_FORMATS = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".parquet": "parquet"}


@dataclass(frozen=True)
class Stream:
    """A table of stamped rows, and what is read from it: `fields` as numbers and `label` as text.

    Without a `file` it is the episode's only table. `date` is a column of days, where `time` has the time of day.
    `format` and `delimiter` bind .tar.zst archives; other files show their own.
    """

    name: str
    time: str
    unit: str
    file: str | None = None
    format: str = "csv"
    delimiter: str = ","
    date: str | None = None
    dialect: Dialect = Dialect()
    required: bool = True
    fields: tuple[str, ...] = ()
    label: str | None = None


def parse_stream(section: Section, name: str, *, needs_file: bool) -> Stream:
    file = section.text("file") if needs_file else section.optional_text("file")
    decimal = section.choice("decimal", ("point", "comma")) if "decimal" in section else None
    order = section.choice("date_order", ("dmy", "mdy", "ymd")) if "date_order" in section else None
    delimiter, encoding = section.text("delimiter", ","), section.optional_text("encoding")
    try:
        dialect = Dialect(delimiter, decimal, encoding, order)
    except Refused as error:
        section.refuse(str(error).removeprefix("--"))
    return Stream(
        name=name,
        time=section.text("time"),
        unit=section.choice("unit", ("ns", "us", "ms", "s", "iso")),
        file=file and file.removeprefix("./"),
        format=section.choice("format", ("jsonl", "csv", "parquet"), format_of(file or "")),
        delimiter=dialect.delimiter or ",",
        date=section.optional_text("date"),
        dialect=replace(dialect, delimiter=None),
    )


def format_of(file: str) -> str:
    return _FORMATS.get(Path(file).suffix.lower(), "csv")
