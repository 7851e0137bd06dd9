"""Guess the grid: its rate, the windows, and how far a stamp may lie from a point."""

import math
from collections import defaultdict
from collections.abc import Mapping
from fractions import Fraction
from statistics import median, median_low
from typing import Any

import numpy as np

from tensormill import Refused
from tensormill.episodes.draft.choices import Choices
from tensormill.episodes.draft.stream_survey import StreamSurvey
from tensormill.episodes.draft.survey import StoreSurvey
from tensormill.episodes.draft.wording import duration, plain, rounded
from tensormill.episodes.grid.windows import NS_PER_S, floored
from tensormill.episodes.spec.model import LONGEST_S

_WINDOW_POINTS, _FEWEST_WINDOWS = 100, 4
_FEWEST_STAMPS = 12  # Fewer may lie near the grid by chance.
_DAY_S, _MOMENTS_S = 86_400, 20


def guess_rate(streams: Mapping[str, StreamSurvey], said: list[str]) -> Fraction:
    """That of the fastest stream. One that lasts only moments does not count, if another does."""
    paced = [stream for stream in streams.values() if stream.steps_s]
    if not paced:
        raise Refused("no table has two different stamps, so there is no rate to draft.\n" + "\n".join(said))
    longest_s = max(median(stream.durations_s) for stream in paced)
    paced = [stream for stream in paced if 20 * median(stream.durations_s) >= min(longest_s, _MOMENTS_S)]
    least_s = min(median_low(stream.steps_s) for stream in paced)
    nearly = (stream for stream in paced if median_low(stream.steps_s) <= 1.1 * least_s)
    fastest = max(nearly, key=lambda stream: sum(stream.durations_s) / median_low(stream.steps_s))
    if fastest.clock and fastest.clock.rate_hz:
        return fastest.clock.rate_hz
    step_s = median_low(fastest.steps_s)
    return _tidy(1 / step_s) if step_s <= 1 else 1 / _tidy(step_s)


def guess_grid(
    survey: StoreSurvey, streams: Mapping[str, StreamSurvey], hz: Fraction, choices: Choices, said: list[str]
) -> dict[str, Any]:
    """A round window that fits a usual episode several times, and the shortest one once."""
    by_episode: defaultdict[int, float] = defaultdict(float)
    for stream in streams.values():
        for episode, seconds in zip(sorted(stream.episodes), stream.durations_s, strict=False):
            by_episode[episode] = max(by_episode[episode], seconds)
    durations_s = list(by_episode.values())
    shortest_s = min(durations_s)
    most_s = median(durations_s) / _FEWEST_WINDOWS
    most = max(2, min(_WINDOW_POINTS, int((min(most_s, shortest_s) if shortest_s > most_s / 4 else most_s) * hz)))
    points = max(range(2, most + 1, 2), key=lambda points: (_is_round(points / hz), points))
    window_s = choices.window_s or points / hz
    stride_s = choices.stride_s or max(1, window_s * hz // 2) / hz
    grid = {"hz": plain(hz), "window_s": plain(window_s), "stride_s": plain(stride_s)}
    said.append(
        f"The grid is {grid['hz']} Hz. Windows are {grid['window_s']} s long and {grid['stride_s']} s apart, in "
        f"episodes of {'at least ' * survey.is_partial}{duration(min(durations_s))} to {duration(max(durations_s))}."
    )
    if tolerance_s := _tolerance_s(survey, streams, hz):
        said.append(f"Stamps lie just off the grid's points, so those within {tolerance_s:g} s count as on them.")
        grid["tolerance_s"] = tolerance_s
    if survey.is_partial or (survey.read < len(survey.found) and max(durations_s) > _DAY_S / 2):
        return grid  # The longest episode is not known.
    longest_s = max(
        (one for one in durations_s if one <= max(9e6, 1000 * min(durations_s))), default=LONGEST_S
    )  # the rest have stray stamps
    return grid | {"max_duration_s": min(LONGEST_S, _DAY_S * max(1, math.ceil(2 * longest_s / _DAY_S)))}


def _tidy(number: float) -> Fraction:
    """A whole number such as 1024 or 604800 stays as it is."""
    return Fraction(round(number)) if abs(number - round(number)) < 1e-5 * number and number < 1e7 else rounded(number)


def _is_round(seconds: Fraction) -> bool:
    unit_s = _DAY_S if seconds >= _DAY_S else 1
    return Fraction(f"{float(seconds / unit_s):.1g}") == seconds / unit_s


def _tolerance_s(survey: StoreSurvey, streams: Mapping[str, StreamSurvey], hz: Fraction) -> float | None:
    """For a stream at the grid's rate whose stamps were only rounded, as to float32 or to milliseconds."""
    step_ns, worst_ns = NS_PER_S / hz, 0
    for stamps in survey.stamps.values():
        own = {name: t_ns for name, t_ns in stamps.items() if name in streams}
        t0_ns = min((int(t_ns[0]) for t_ns in own.values()), default=0)
        for t_ns in own.values():
            t = t_ns - t0_ns
            if len(t) >= _FEWEST_STAMPS and 0 <= t[-1] < 2**61:
                off_ns = int(np.abs(t - floored(np.rint(t / float(step_ns)).astype(np.int64), step_ns)).max())
                in_whole_ms = not (t % 10**6).any() and off_ns < 10**6
                worst_ns = max(worst_ns, off_ns) if off_ns <= step_ns / (10 if in_whole_ms else 50) else worst_ns
    if not worst_ns:
        return None
    return float(f"{min(max(4.0 * worst_ns, float(step_ns) / 100), float(step_ns) / 5) / NS_PER_S:.1g}")
