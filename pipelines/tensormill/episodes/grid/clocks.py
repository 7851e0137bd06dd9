"""Whether an episode's streams and labels are on one clock."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from tensormill.episodes.grid.windows import NS_PER_S

Span: TypeAlias = tuple[int, int]
"""The first and the last stamp, in ns."""

LEAST_OVERLAP = 0.05
_YEAR_1990_NS = 631_152_000 * NS_PER_S


def overlap(first: Span, second: Span) -> float:
    """The share of the time from the earlier start to the later end that both cover."""
    shared = min(first[1], second[1]) - max(first[0], second[0])
    return max(0, shared) / max(1, max(first[1], second[1]) - min(first[0], second[0]))


def disagreeing_streams(spans: Mapping[str, Span]) -> dict[str, str]:
    """The faults of the streams that barely overlap the one that most others do. A single stamp proves nothing."""
    spans = {name: span for name, span in spans.items() if span[0] < span[1]}
    if len(spans) < 2:
        return {}
    usual = max(spans, key=lambda name: sum(overlap(spans[name], span) >= LEAST_OVERLAP for span in spans.values()))
    return {
        f"clocks_disagree:{name}": f'"{name}" {in_words(span)}, and "{usual}" {in_words(spans[usual])}'
        for name, span in spans.items()
        if overlap(span, spans[usual]) < LEAST_OVERLAP
    }


def disagreeing_labels(labels: Span, episode: Span) -> dict[str, str]:
    found = f"the labels {in_words(labels, 'run')}, and the streams {in_words(episode, 'run')}"
    if 0 <= labels[0] <= episode[1] - episode[0]:
        found += '; if they count from the episode\'s start, give the labels "origin": "episode"'
    return {"clocks_disagree:labels": found}


def in_words(span: Span, verb: str = "runs") -> str:
    return f"{verb} from {_moment(span[0])} to {_moment(span[1])}"


def _moment(t_ns: int) -> str:
    if t_ns < _YEAR_1990_NS:
        return f"{t_ns / NS_PER_S:,.9g} s"
    return str(np.datetime64(t_ns // 10**6, "ms")).replace("T", " ").removesuffix(".000")
