"""Guess which fields of a stream become channels, and how each is put on the grid."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from fractions import Fraction
from statistics import median_high, median_low
from typing import Any

from tensormill.episodes.draft.label_survey import LABEL_COLUMNS
from tensormill.episodes.draft.stream_survey import FEW_LEVELS, FieldSurvey, StreamSurvey
from tensormill.episodes.draft.time_column import is_named_like_time
from tensormill.episodes.draft.time_names import words_of
from tensormill.episodes.draft.wording import listed, plain, rounded, some

CONSTANT = "it never changes"
_GAP_STEPS = 3
_INDEX_WORDS = ("index", "idx", "id", "seq")
_SERIAL_WORDS = ("number", "num", "no", "nr")
_COMPASS_WORDS = {"direction", "dir", "wd", "wdir", "winddir", "heading", "hdg", "azimuth", "bearing", "course", "cog"}
_ANGLE_WORDS = _COMPASS_WORDS | {"yaw", "roll", "psi", "phi", "theta", "angle", "euler", "phase", "lon", "longitude"}
_NOT_ANGLE_WORDS = {"rate", "speed", "vel", "velocity", "acc", "accel", "gyro", "std", "sd", "dev", "sigma", "var"}
_QUATERNION_PART = re.compile(r"(?i)(?:(?<![a-z])q|quat|orientation|rot|attitude).*?([wxyz0-4])\]?\s*(?:[(\[].*)?$")
_ANGLE_RANGES = ((-math.pi, math.pi), (0, math.tau), (-180, 180), (0, 360))
_LABEL_NAMES = (*LABEL_COLUMNS[1:3], "labels", "target", "anomaly", "activity", "fault")


def guess_channels(
    stream: StreamSurvey, left_out: Mapping[str, str], hz: Fraction, prefix: str, said: list[str]
) -> Iterator[dict[str, Any]]:
    """A table's columns are described one by one. A topic may have hundreds of fields, so those are summed up."""
    is_topic, groups = bool(stream.clock and stream.clock.topic), defaultdict(list)
    flipping = _flipping_quaternions(stream.fields)
    for name in {**stream.fields, **left_out}:
        if name in left_out:
            groups[f"is left out: {left_out[name]}", None if is_topic else name].append(name)
            continue
        field = stream.fields[name]
        steps_s = field.gaps_s or stream.steps_s or [1]
        how, words = _treatment(
            field, median_low(steps_s) * hz, may_count=field.whole or not (is_topic or re.search(r"\.\d+$", name))
        )
        if how.get("interp") != "previous" and (wrap := _angle_range(name, field)):
            how = {"kind": "gauge", "interp": how.get("interp", "linear"), "wrap": list(wrap)}
            words = f"an angle from {wrap[0]:.4g} to {wrap[1]:.4g}, which goes the shorter way round between samples"
        if name in flipping:
            how = {"kind": "gauge", "interp": "previous"}
            words = "part of a quaternion whose sign flips, so it is held until the next sample"
        max_gap_s = plain(rounded(_GAP_STEPS * median_high(steps_s)))
        rare = f"; it is in only {some(len(field.episodes))}" * (field.episodes != stream.episodes)
        if name.lower() in _LABEL_NAMES:
            rare += "; if it holds labels, name it with --label, or it will be an input"
        groups[f"is {words}, masked in gaps over {max_gap_s} s{rare}", None if is_topic else name].append(name)
        yield {
            "name": channel_name(stream, name, prefix),
            "stream": stream.name,
            "field": name,
            **how,
            "max_gap_s": max_gap_s,
        }
    for (words, _), names in groups.items():
        said.append(f"  {'Each of ' * (len(names) > 1)}{listed(names)} {words}.")


def channel_name(stream: StreamSurvey, field: str, prefix: str) -> str:
    """A signal's one value takes the signal's name."""
    name = stream.name if field == "value" and stream.clock and stream.clock.topic else prefix + field
    return "".join(character if character.isprintable() else " " for character in name)


def why_left_out(name: str, field: FieldSurvey, stream: StreamSurvey) -> str | None:
    steps, is_topic = field.samples - len(field.episodes), bool(stream.clock and stream.clock.topic)
    words = words_of(name)
    if field.samples <= field.unreadable and not (field.unreadable and is_named_like_time(name)):
        return "it holds text, not numbers" if field.unreadable else "it is empty"
    is_stamp = is_topic and (words[-2:-1] == ["stamp"] or "timestamp" in words)
    if is_stamp or (is_named_like_time(name) and not field.falls):
        return "it is another clock"
    if field.steps_of_one == steps > 0:
        return "it only numbers the rows"
    is_serial = words[-1:] and words[-1] in _SERIAL_WORDS and field.rises == steps > 0
    is_index = words[-1:] and words[-1] in _INDEX_WORDS and (is_topic or len(words) > 1 or not field.falls)
    if field.whole and (is_index or is_serial):
        return "its name says that it is an index or an id"
    if field.levels <= {0, 1} and field.episodes == stream.labelled != stream.episodes:
        return "it is 0 or 1 and comes only with the labels, so it may give them away"
    if is_topic and name.startswith("next_obs/"):
        return "it is the observation of the next step"
    return CONSTANT if is_topic and len(field.levels) == 1 else None


def _flipping_quaternions(fields: Mapping[str, FieldSurvey]) -> set[str]:
    """q and -q are one rotation, but the line between them is none. At a flip, the largest part jumps by 1 or more."""
    quaternions = defaultdict(list)
    for name, field in fields.items():
        if (match := _QUATERNION_PART.search(name)) and field.lowest >= -1.01 and field.highest <= 1.01:
            quaternions[name[: match.start(1)], name[match.end(1) :]].append(name)
    whole = (names for names in quaternions.values() if len(names) == 4)
    return {name for names in whole if max(fields[one].largest_step for one in names) > 0.95 for name in names}


def _angle_range(name: str, field: FieldSurvey) -> tuple[float, float] | None:
    """A field that is named like an angle is one if it jumps across its range, or if it is a compass's."""
    words = set(words_of(name))
    if words.isdisjoint(_ANGLE_WORDS) or words & _NOT_ANGLE_WORDS or re.search(r"/ ?s(ec)?\b", name):
        return None
    for low, high in _ANGLE_RANGES:
        if low - 0.01 <= field.lowest and field.highest <= high + 0.01 and field.largest_step > 0.75 * (high - low):
            return low, high
    return (0, 360) if words & _COMPASS_WORDS and field.lowest >= 0 and 180 < field.highest <= 360 else None


def _treatment(field: FieldSurvey, grid_steps: float, *, may_count: bool) -> tuple[dict[str, Any], str]:
    """A counter rises again and again, and falls only at a rare reset. So may a slow gauge, but not in whole steps.

    `grid_steps` is the time between its samples, in steps of the grid.
    """
    rises_enough = field.rises >= (FEW_LEVELS if field.whole else max(100, field.samples / 2))
    if may_count and rises_enough and field.falls <= field.rises / 20 * field.whole and len(field.levels) > FEW_LEVELS:
        return {"kind": "counter"}, "a counter, since it keeps rising, and becomes a rate a second"
    is_steady = grid_steps >= 0.495 or field.rises + field.falls < field.samples / 10
    if field.whole and len(field.levels) <= FEW_LEVELS and is_steady:
        return {"kind": "gauge", "interp": "previous"}, "a gauge of few levels, held until the next sample"
    if grid_steps < 0.495:
        return {"kind": "gauge", "interp": "resample"}, "a gauge, filtered since it is over twice as fast as the grid"
    return {"kind": "gauge", "interp": "linear"}, "a gauge, interpolated"
