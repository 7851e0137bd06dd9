"""A stream's section of the spec: which table it is, where its time comes from, and how it is written."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any

from tensormill import Refused
from tensormill.episodes.spec.section import Section
from tensormill.tables import Dialect

STREAM_KEYS = (
    "file", "suffix", "format", "time", "unit", "date", "time_format", "rate_hz", "columns", "layout", "missing",
    "label_case", "negatives", "delimiter", "decimal", "encoding", "date_order", "utc_offset",
)  # fmt: skip
LOGGER_SUFFIXES = (".dat", ".txt", ".lvm", ".log")
"""Files with these suffixes are tables only where the spec asks for them, since most such files are not."""

HIGHEST_RATE_HZ = 10**9
"""Timestamps are whole nanoseconds."""

_ARCHIVE_UNITS = ("ns", "us", "ms", "s", "iso")
_UNITS = (*_ARCHIVE_UNITS, "min", "h", "d", "excel", "matlab", "julian")
_FORMATS = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".parquet": "parquet"}


@dataclass(frozen=True)
class Stream:
    """A table of stamped rows, and what is read from it: `fields` as numbers and `label` as text.

    Without a `file` it is the episode's only table. `format` and `delimiter` bind .tar.zst archives; other files
    show their own.

    The time is in the column `time`, with the days in `date` if that has only the time of day. Where it is split
    over several columns, `time_parts` lists them all and `time` is the first. With a `rate_hz`, `time` is "".
    `missing` pairs a column, or None for every column, with a value that means that there is no sample.
    With a `stamp_step_ns`, rows that share a stamp are spread over that time.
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
    topic: str | None = None
    suffixes: tuple[str, ...] = ()
    time_parts: tuple[str, ...] = ()
    time_format: str | None = None
    rate_hz: Fraction | None = None
    columns: tuple[str, ...] = ()
    logger_layout: bool = False
    missing: tuple[tuple[str | None, float | str], ...] = ()
    lower_labels: bool = False
    accounting_negatives: bool = False
    utc_offset_ns: int = 0
    stamp_step_ns: int = 0

    @property
    def time_columns(self) -> tuple[str, ...]:
        """Every column that the time is read from, the most significant first."""
        return tuple(column for column in (self.date, *(self.time_parts or (self.time,))) if column)

    @property
    def needs_table_reader(self) -> bool:
        """Whether it uses a key that the strict readers of .tar.zst archives do not know."""
        keys = (self.time_parts, self.time_format, self.rate_hz, self.columns, self.logger_layout, self.missing)
        options = (self.lower_labels, self.accounting_negatives, self.utc_offset_ns)
        return any(keys) or any(options) or self.unit not in _ARCHIVE_UNITS


def parse_stream(section: Section, name: str, *, needs_file: bool) -> Stream:
    file = section.text("file") if needs_file else section.optional_text("file")
    decimal = section.choice("decimal", ("point", "comma")) if "decimal" in section else None
    order = section.choice("date_order", ("dmy", "mdy", "ymd")) if "date_order" in section else None
    delimiter, encoding = section.text("delimiter", ","), section.optional_text("encoding")
    try:
        dialect = Dialect(delimiter, decimal, encoding, order)
    except Refused as error:
        section.refuse(str(error).removeprefix("--"))
    columns = _texts(section, "columns")
    if len(set(columns)) < len(columns):
        section.refuse('two of the "columns" have the same name. Give each a name of its own.')
    return replace(
        _counted_clock(section, name) if "rate_hz" in section else _written_clock(section, name),
        file=file and file.removeprefix("./"),
        format=section.choice("format", ("jsonl", "csv", "parquet"), format_of(file or "")),
        delimiter=dialect.delimiter or ",",
        dialect=replace(dialect, delimiter=None),
        suffixes=tuple("." + suffix.lower().lstrip("*.") for suffix in _texts(section, "suffix")),
        columns=columns,
        logger_layout=section.choice("layout", ("table", "logger"), "table") == "logger",
        missing=_missing(section),
        accounting_negatives=section.choice("negatives", ("minus", "accounting"), "minus") == "accounting",
        lower_labels=section.choice("label_case", ("keep", "lower"), "keep") == "lower",
        utc_offset_ns=_utc_offset_ns(section),
    )


def format_of(file: str) -> str:
    return _FORMATS.get(Path(file).suffix.lower(), "csv")


def too_fast(rate_hz: Fraction | float) -> str:
    """Why a rate above the highest is refused."""
    return (
        f"a rate of {float(rate_hz) / 1e9:.6g} GHz is over the limit of 1 GHz, because timestamps are whole "
        "nanoseconds. Give a rate_hz (in init, --rate) that is 1,000 times lower, and read its microseconds as "
        "nanoseconds."
    )


def _counted_clock(section: Section, name: str) -> Stream:
    for key in ("time", "unit", "date", "time_format"):
        if key in section:
            section.refuse(f'"rate_hz" takes the place of "{key}". Remove one of them.')
    if (rate_hz := section.number("rate_hz", 10**40)) > HIGHEST_RATE_HZ:
        section.refuse(f'"rate_hz": {too_fast(rate_hz)}')
    return Stream(name, "", "ns", rate_hz=rate_hz)


def _written_clock(section: Section, name: str) -> Stream:
    if "time" not in section:
        section.refuse('"time" is missing. Add it, or "rate_hz" for rows that have no time.')
    parts, time_format = _texts(section, "time"), section.optional_text("time_format")
    is_calendar = len(parts) > 1 or time_format is not None
    if (unit := section.choice("unit", _UNITS, "iso" if is_calendar else None)) != "iso" and is_calendar:
        section.refuse(f'"unit" cannot be "{unit}" with a "time_format" or a list of "time" columns. Remove it.')
    if time_format is not None:
        import pyarrow as pa

        from tensormill.tables import parse_stamps

        try:
            parse_stamps(pa.array([], pa.string()), None, time_format=time_format)
        except ValueError as error:
            section.refuse(f'"time_format" {error}')
    time_parts = parts if len(parts) > 1 else ()
    return Stream(
        name, parts[0], unit, date=section.optional_text("date"), time_parts=time_parts, time_format=time_format
    )


def _utc_offset_ns(section: Section) -> int:
    if not (parts := re.fullmatch(r"([-+])([01]?\d)(?::?([0-5]\d))?", section.text("utc_offset", "+0"))):
        section.refuse('"utc_offset" must be hours and minutes with a sign, such as "-05:00".')
    return int(f"{parts[1]}1") * (int(parts[2]) * 60 + int(parts[3] or 0)) * 60 * 10**9


def _texts(section: Section, key: str) -> tuple[str, ...]:
    """A key that takes one text or a list of them."""
    if key not in section:
        return ()
    if not isinstance(section.get(key), list | tuple):
        return (section.text(key),)
    for entry in section.entries(key):
        if not isinstance(entry, str) or not entry:
            section.refuse(f'each entry of "{key}" must be text in quotes, not {entry!r:.40}.')
    return tuple(section.entries(key))


def _missing(section: Section) -> tuple[tuple[str | None, float | str], ...]:
    """From a list for every column, or from a list for each of some columns."""
    given = section.get("missing", [])
    lists: Mapping[Any, Any] = given if isinstance(given, Mapping) else {None: given}
    pairs = [
        (column, code) for column, one in lists.items() for code in (one if isinstance(one, list | tuple) else [one])
    ]
    for _, code in pairs:
        if isinstance(code, bool) or not isinstance(code, int | float | Decimal | str):
            section.refuse(f'"missing" must list numbers or text, such as [-9999], not {code!r:.40}.')
    return tuple((column if column is None else str(column), _number_or_text(str(code))) for column, code in pairs)


def _number_or_text(code: str) -> float | str:
    try:
        return float(code)
    except ValueError:
        return code.strip()
