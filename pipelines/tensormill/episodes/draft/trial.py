"""Try a drafted spec on a few episodes, and say what a build would make of them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill.episodes.draft.choices import Choices
from tensormill.episodes.draft.wording import listed, size, some
from tensormill.episodes.grid.series import Series, series_of
from tensormill.episodes.grid.windows import UNLABELLED, grid_ns
from tensormill.episodes.rejected import Rejected
from tensormill.episodes.spec.loading import parse_spec
from tensormill.episodes.spec.model import Spec
from tensormill.episodes.store.listing import EpisodeLocation
from tensormill.episodes.store.locating import inputs_of, open_location
from tensormill.episodes.streams.label_tables import SharedLabels

_EPISODES, _MOST_BYTES, _COMPARED_VALUES = 5, 256 << 20, 4 << 20
_FEWEST_POINTS, _AGREEMENT = 10, 0.995


@dataclass(frozen=True)
class Trial:
    """`twins` are the channels that repeat the label."""

    sentences: list[str]
    twins: set[str]


def try_draft(document: Mapping[str, Any], found: Sequence[EpisodeLocation], choices: Choices) -> Trial:
    spec = parse_spec(document, "the drafted spec", choices.folder).with_dialect(choices.dialect)
    shared = SharedLabels(spec, [spec.folder]) if spec.labelling.shared else None
    if sum(table.required and not table.topic for table in spec.tables) > 1:
        found = [one for one in found if not one.is_table] or found
    count, left_bytes = min(_EPISODES, len(found)), _MOST_BYTES
    built, failures = list[Series](), list[str]()
    for one in (found[place * len(found) // count] for place in range(count)):
        nbytes = sum(path.stat().st_size for path in inputs_of(one, spec)[0] if path.is_file())
        is_part = one.group is not None and bool(built or any(table.topic for table in spec.tables))
        if nbytes > left_bytes and not is_part:
            continue
        left_bytes -= 0 if is_part else nbytes
        try:
            episode = open_location(one, reader=choices.reader)
            built.append(series_of(replace(episode, labels=shared.of(one) if shared else ()), spec))
        except Rejected as rejection:
            failures.append(f"  WARNING: {one.key} would be rejected as {rejection}")
        except Exception as error:
            if not choices.reader:
                raise
            failures.append(f"  WARNING: {one.key} would fail with {error!r:.300}")
    if not built:
        opening = (
            "WARNING: the draft gave no windows when it was tried."
            if failures
            else "The draft was not tried, since the episodes are large."
        )
        return Trial([opening, *failures], set())
    twins, suspects = _twins(built, spec)
    warnings = [
        f'  WARNING: "{name}" has one value for each class here. If it repeats the label, remove it.'
        for name in suspects
    ]
    if shared:
        for one in found:
            shared.of(one)
        warnings += [f"  WARNING: the labels name episodes that the store lacks: {listed(shared.unused())}."] * bool(
            shared.unused()
        )
    return Trial([*_outcome(built, len(built) + len(failures), len(found), spec), *warnings, *failures], twins)


def _outcome(built: Sequence[Series], tried: int, total: int, spec: Spec) -> list[str]:
    channels, length = len(spec.channels), spec.windowing.window_points
    y, points = np.concatenate([series.y for series in built]), sum(len(series.values) for series in built)
    looked_at = [_start(series, channels) for series in built]
    masked = sum(np.count_nonzero(np.isnan(values)) for values in looked_at) / sum(values.size for values in looked_at)
    said = [
        f"Tried on {some(tried)}: {some(len(y), 'window')} of {channels:,} x {length:,} values, {masked:.1%} masked."
    ]
    if spec.classes:
        counts = np.bincount(y + 1, minlength=len(spec.classes) + 1).tolist()
        names = [f'"{name}" {count:,}' for name, count in zip(spec.classes, counts[1:], strict=True)]
        said.append(f"  Windows by class: {', '.join(names[:20] + [f'unlabelled {counts[0]:,}'] * bool(counts[0]))}.")
    scale = total / tried
    said.append(
        f"  The store would give about {some(round(len(y) * scale), 'window')}: "
        f"{size(4 * points * channels * scale)} in the dataset, and "
        f"{size(5 * len(y) * channels * length * scale)} as npz before compression."
    )
    by_rule: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for series in built:
        for reason, detail in series.faults.items():
            by_rule[reason.partition(":")[0]].setdefault(reason, detail)
    for rule, reasons in by_rule.items():
        (reason, detail), more = (
            next(iter(reasons.items())),
            f", and {len(reasons) - 1:,} more like it" * (len(reasons) > 1),
        )
        said.append(f"  {'WARNING: d' if rule == 'clocks_disagree' else 'D'}egraded as {reason} ({detail}){more}.")
    return said


def _start(series: Series, channels: int) -> NDArray[np.float32]:
    return series.values[: max(1, _COMPARED_VALUES // channels)]


def _twins(built: Sequence[Series], spec: Spec) -> tuple[set[str], list[str]]:
    """The channels whose values and the classes stand for each other, and those for which that may be chance.

    It may be if no label changes within an episode, since anything that is constant in each episode then looks alike.
    """
    values, labels = [_start(series, len(spec.channels)) for series in built], []
    for series, own in zip(built, values, strict=True):
        places = series.phases[:, 0].searchsorted(grid_ns(len(own), spec.windowing.hz), "right")
        labels.append(np.append(UNLABELLED, series.phases[:, 1])[places])
    y, found = np.concatenate(labels), []
    classes = [index for index, count in Counter(y.tolist()).items() if count >= _FEWEST_POINTS and index != UNLABELLED]
    for place, channel in enumerate(spec.channels if len(classes) > 1 else ()):
        column, usual, agreeing, valid = np.concatenate([own[:, place] for own in values]), set(), 0, 0
        for index in classes:
            levels, counts = np.unique(column[(y == index) & (column == column)], return_counts=True)
            usual |= {levels[counts.argmax()]} if len(levels) else set()
            agreeing, valid = agreeing + counts.max(initial=0), valid + counts.sum()
        if len(usual) == len(classes) and agreeing >= _AGREEMENT * valid:
            found.append(channel.name)
    changes = any(len(set(np.unique(own)) - {UNLABELLED}) > 1 for own in labels)
    return (set(found), []) if changes else (set(), found)
