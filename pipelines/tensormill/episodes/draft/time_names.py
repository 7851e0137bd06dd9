"""What the names of columns say about time."""

import re

from tensormill.episodes.streams.clocks import DAY_OF_YEAR_NAMES
from tensormill.tables import folded

_DATE_WORDS = {
    "date",
    "datetime",
    "datum",
    "fecha",
    "dato",
    "дата",
    "日期",
    "日付",
    "日時",
    "datenum",
    "oadate",
    "excel",
}
_TIME_WORDS = _DATE_WORDS | {"t", "ts", "time", "timestamp", "stamp", "epoch", "elapsed", "uptime", "clock"}
_TIME_WORDS |= {
    "zeit",
    "uhrzeit",
    "zeitstempel",
    "temps",
    "tiempo",
    "tempo",
    "tijd",
    "tid",
    "czas",
    "время",
    "时间",
    "時間",
}
_TIME_WORDS |= {"時刻", "minutes", "hours", "days", "jd", "mjd"}
_UNIT_WORDS = {
    "ns": {"ns", "nsec", "nanos", "nanoseconds"},
    "us": {"us", "µs", "μs", "usec", "micros", "microseconds"},
    "ms": {"ms", "msec", "millis", "milliseconds"},
    "s": {"s", "sec", "secs", "second", "seconds"},
}
# These name a time only beside a word for time: a column "min" or "h" is usually something else.
_LONG_UNIT_WORDS = {
    "min": {"min", "mins", "minute", "minutes", "minuten"},
    "h": {"h", "hr", "hrs", "hour", "hours", "std", "stunden"},
    "d": {"d", "day", "days", "tage", "mjd"},
}
_QUALIFIERS = {"unix", "utc", "mono", "wall"}
_WEAK_QUALIFIERS = {"start", "end", "since", "in", "local", "relative", "serial", "julian"}
_PARTS = {
    "%Y": ("year", "yr", "yyyy", "yy", "jahr", "ano", "año", "anno", "annee", "année", "jaar", "年"),
    "%m": ("month", "mon", "mo", "mnth", "mm", "monat", "mes", "mois", "mese", "maand", "月"),
    "%d": ("day", "dd", "dy", "da", "tag", "dia", "día", "jour", "giorno", "dag", "日"),
    "%j": DAY_OF_YEAR_NAMES,
    "%H": ("hour", "hr", "hh", "hrs", "stunde", "hora", "heure", "ora", "uur", "時", "时"),
    "%M": ("minute", "min", "mn", "mi", "mm", "minuto", "minuut", "分"),
    "%S": ("second", "sec", "ss", "seconds", "sekunde", "秒"),
}


def is_named_like_time(column: str) -> bool:
    """As "Time (s)", "t_ns" and "millis" are, and "cpu_time" and "rtt_ms" are not."""
    words = set(words_of(column))
    if words & _TIME_WORDS:
        words = words.difference(_WEAK_QUALIFIERS, *_LONG_UNIT_WORDS.values())
    return bool(words or set(words_of(column)) & _TIME_WORDS) and words <= _TIME_WORDS.union(
        *_UNIT_WORDS.values(), _QUALIFIERS
    )


def is_named_like_date(column: str) -> bool:
    return not _DATE_WORDS.isdisjoint(words_of(column))


def unit_named(text: str) -> str | None:
    """The unit of time that a column's name, or its cell in a row of units, has in it."""
    words = words_of(text)
    return next((unit for unit, names in (_UNIT_WORDS | _LONG_UNIT_WORDS).items() if names.intersection(words)), None)


def calendar_parts(columns: list[str]) -> dict[str, str]:
    """The columns that are named as the year, month, day and so on, by their directives. "MM" comes before "mm"."""
    parts: dict[str, str] = {}
    for column in columns:
        name = folded(re.sub(r"^#|\(.*\)$", "", column))
        if part := next((part for part, names in _PARTS.items() if name in names and part not in parts), None):
            parts[part] = column
    return parts


def words_of(column: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column).lower())
