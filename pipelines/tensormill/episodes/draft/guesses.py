"""From a survey of the store to a spec, and to the sentences that say how it was guessed."""

import math
from collections.abc import Iterator, Mapping
from decimal import Decimal
from fractions import Fraction
from statistics import median
from typing import Any

from tensormill import Refused
from tensormill.episodes.draft.store_survey import LABELS, StoreSurvey
from tensormill.episodes.draft.stream_survey import FEW_LEVELS, FieldSurvey, StreamSurvey
from tensormill.episodes.draft.table_keys import clock_in_words, stream_keys
from tensormill.episodes.draft.time_column import is_named_like_time
from tensormill.episodes.spec.loading import FORMAT, LONGEST_S
from tensormill.episodes.spec.stream import format_of
from tensormill.episodes.store import forms
from tensormill.tables import Dialect
from tensormill.toolkit import nearest

_WINDOW_POINTS, _FEWEST_WINDOWS = 100, 4
_GAP_STEPS = 3
_MOST_CLASSES = 1000
_DAY_S = 86_400


def draft_spec(survey: StoreSurvey, label: str | None, dialect: Dialect) -> tuple[dict[str, Any], list[str]]:
    streams = {name: stream for name, stream in survey.streams.items() if name != LABELS}
    hosts = len({one.host_id for one in survey.found})
    said = [f"Read {survey.read:,} of {_some(len(survey.found))}, from {_some(hosts, 'host')}."]
    said += [f"Not read: {problem}" for problem in survey.problems[:5]]
    most = max(len(stream.episodes) for stream in streams.values())
    tables, channels = {}, list[dict[str, Any]]()
    for name, stream in streams.items():
        tables[name] = _table(stream, survey, dialect) | {"required": len(stream.episodes) == most}
        said.append(f'Stream "{name}", in {_some(len(stream.episodes))}: {clock_in_words(stream)}')
        said += stream_keys(stream)[1]
        channels += _channels(stream, said, prefix=f"{name}." if len(streams) > 1 else "")
    if not channels:
        raise Refused("no column but the time holds numbers, so there is no channel to draft.\n" + "\n".join(said))
    spec = {"format": FORMAT, **_grid(streams, said), "min_coverage": 0.8, "streams": tables}
    if labels := _labels(survey, label, dialect, said):
        spec["labels"] = labels
    return spec | {"channels": channels}, said


def _table(stream: StreamSurvey, survey: StoreSurvey, dialect: Dialect) -> dict[str, Any]:
    """A file is named if episodes agree on its name. The format binds only .tar.zst archives."""
    assert stream.clock
    files = [file for file, _ in stream.files.most_common() if file]
    agreed = len(set(map(forms.likeness, files))) == 1
    table = {"file": files[0] if agreed else None, **stream_keys(stream)[0]}
    if survey.has_native:
        table |= {"format": format_of(files[0]) if files else None, "delimiter": stream.delimiter}
    return {key: value for key, value in table.items() if value is not None}


def _channels(stream: StreamSurvey, said: list[str], *, prefix: str) -> Iterator[dict[str, Any]]:
    for name, field in stream.fields.items():
        if why := _why_left_out(name, field, stream):
            said.append(f'  "{name}" is left out: {why}.')
            continue
        how, words = _treatment(field)
        max_gap_s = _rounded(_GAP_STEPS * median(field.gaps_s or stream.steps_s or [1]))
        rare = f"; it is in only {_some(len(field.episodes))}" * (field.episodes != stream.episodes)
        said.append(f'  "{name}" is {words}, masked in gaps over {_plain(max_gap_s)} s{rare}.')
        channel = "".join(character if character.isprintable() else " " for character in prefix + name)
        yield {"name": channel, "stream": stream.name, "field": name, **how, "max_gap_s": _plain(max_gap_s)}


def _why_left_out(name: str, field: FieldSurvey, stream: StreamSurvey) -> str | None:
    steps = field.samples - len(field.episodes)
    if field.samples <= field.unreadable:
        return "it holds text, not numbers" if field.unreadable else "it is empty"
    if is_named_like_time(name) and not field.falls:
        return "it is another clock"
    if field.steps_of_one == steps > 0:
        return "it only numbers the rows"
    if field.levels <= {0, 1} and field.episodes == stream.labelled != stream.episodes:
        return "it is 0 or 1 and comes only with the labels, so it may give them away"
    return None


def _treatment(field: FieldSurvey) -> tuple[dict[str, str], str]:
    """A counter rises again and again, and falls only at a rare reset. So may a slow gauge, but not in whole steps."""
    rises_enough = field.rises >= (FEW_LEVELS if field.whole else max(100, field.samples / 2))
    if rises_enough and field.falls <= field.rises / 20 * field.whole and len(field.levels) > FEW_LEVELS:
        return {"kind": "counter"}, "a counter, since it keeps rising, and becomes a rate a second"
    if field.whole and len(field.levels) <= FEW_LEVELS:
        return {"kind": "gauge", "interp": "previous"}, "a gauge of few levels, held until the next sample"
    return {"kind": "gauge", "interp": "linear"}, "a gauge, interpolated"


def _grid(streams: Mapping[str, StreamSurvey], said: list[str]) -> dict[str, Any]:
    """The fastest stream's rate, and a round window that fits a usual episode several times."""
    steps_s = [median(stream.steps_s) for stream in streams.values() if stream.steps_s]
    if not steps_s:
        raise Refused("no table has two different stamps, so there is no rate to draft.\n" + "\n".join(said))
    hz = _rounded(1 / min(steps_s)) if min(steps_s) <= 1 else 1 / _rounded(min(steps_s))
    durations_s = max((stream.durations_s for stream in streams.values() if stream.durations_s), key=median)
    most = max(2, min(_WINDOW_POINTS, int(median(durations_s) * hz / _FEWEST_WINDOWS)))
    points = max(
        range(2, most + 1, 2), key=lambda points: (Fraction(f"{float(points / hz):.1g}") == points / hz, points)
    )
    grid = {"hz": _plain(hz), "window_s": _plain(points / hz), "stride_s": _plain(points / hz / 2)}
    said.append(
        f"The grid is {grid['hz']} Hz. Windows are {grid['window_s']} s long and {grid['stride_s']} s apart, in "
        f"episodes of {_duration(min(durations_s))} to {_duration(max(durations_s))}."
    )
    longest_s = max((one for one in durations_s if one <= LONGEST_S), default=LONGEST_S)  # the rest have stray stamps
    return grid | {"max_duration_s": min(LONGEST_S, _DAY_S * max(1, math.ceil(2 * longest_s / _DAY_S)))}


def _labels(survey: StoreSurvey, label: str | None, dialect: Dialect, said: list[str]) -> dict[str, Any] | None:
    """From the stream that has the --label column, or else from a file of labels."""
    holders = sorted((s for s in survey.streams.values() if s.label), key=lambda stream: stream.name == LABELS)
    if not holders or (label and forms.likeness(holders[0].label or "") != forms.likeness(label)):
        if label:
            raise Refused(f'--label "{label}": no table has that column; {nearest(label, sorted(survey.columns))}')
        said.append("There are no labels, so y will be -1. If a column holds them, name it with --label.")
        return None
    stream = holders[0]
    classes = _classes(stream)
    counts = ", ".join(f'"{name}" ({rows:,})' for name, rows in list(classes.items())[:20])
    said.append(
        f'Labels are "{stream.label}" of "{stream.name}", in {_some(len(stream.labelled))}. Their rows: {counts}.'
    )
    if stream.labels[None]:
        said.append(f"  {stream.labels[None]:,} rows have none, and keep the label before them.")
    where = _table(stream, survey, dialect) if stream.name == LABELS else {"stream": stream.name}
    return where | {"field": stream.label, "classes": list(classes)}


def _classes(stream: StreamSurvey) -> dict[str, int]:
    """Each one's rows. Numbers come first and in order, so that labels 0, 1, 2 give y 0, 1, 2."""
    numbers = sorted(meaning for meaning in stream.labels if isinstance(meaning, Decimal))
    texts = sorted(meaning for meaning in stream.labels if isinstance(meaning, str))
    meanings: list[Decimal | str] = [*numbers, *texts]
    if not 0 < len(meanings) <= _MOST_CLASSES:
        raise Refused(
            f'column "{stream.label}" has {len(meanings):,} different values. Give --label a column of classes.'
        )
    names = [stream.spellings[meaning].removesuffix(".0").removesuffix(",0") for meaning in numbers]
    names += [stream.spellings[meaning] for meaning in texts]
    return {name: stream.labels[meaning] for name, meaning in zip(names, meanings, strict=True)}


def _rounded(number: float) -> Fraction:
    """To three digits, or to one if that is within 3%: a logger that shows 9.8 Hz means 10."""
    coarse = Fraction(f"{number:.1g}")
    return coarse if abs(coarse - Fraction(number)) < number * 0.03 else Fraction(f"{number:.3g}")


def _plain(number: Fraction) -> int | float | str:
    """As a spec writes it: a decimal where that is exact, or else a fraction."""
    if number.denominator == 1:
        return number.numerator
    return float(number) if Fraction(repr(float(number))) == number else str(number)


def _some(count: int, noun: str = "episode") -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
