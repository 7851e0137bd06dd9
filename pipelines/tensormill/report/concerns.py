"""What its owner should know about a dataset before training on it."""

from collections.abc import Iterator, Sequence

import numpy as np

from tensormill.dataset.manifest import Manifest
from tensormill.drawing.markup import counted, listed, percent
from tensormill.report.classes import Balance
from tensormill.report.distributions import Measured

_HEAVY_MASKING = 0.2
_RARE = 0.1  # of the share that each class would have if all were equally common


def concerns(manifest: Manifest, fields: Sequence[Measured], label: Balance | None) -> list[str]:
    return [*_of_build(manifest), *_of_channels(fields), *(_of_classes(label) if label else ())]


def _of_build(manifest: Manifest) -> Iterator[str]:
    if not manifest.rows:
        yield "No rows: no item yielded any."
    if manifest.items.failed:
        yield f"Failed items: {manifest.items.failed:,} of {manifest.items.total:,} have no rows."
    if manifest.mixed:
        yield "Mixed: the rows were built with more than one set of settings or code."


def _of_channels(fields: Sequence[Measured]) -> Iterator[str]:
    constant: list[str] = []
    masked: list[str] = []
    for field in fields:
        found = field.statistics
        names, missing = field.channels or [field.name], np.atleast_1d(found.missing).tolist()
        constant += [names[place] for place in np.flatnonzero((found.count > 1) & (found.min == found.max))]
        shares = [(field.name, missing[0])] if len(set(missing)) == 1 else zip(names, missing, strict=True)
        masked += [f"{name} ({percent(share)})" for name, share in shares if share > _HEAVY_MASKING]
    if constant:
        yield f"Constant in the rows looked at: {listed(constant)}."
    if masked:
        yield f"Heavily masked or missing: {listed(masked)}."


def _of_classes(label: Balance) -> Iterator[str]:
    total = sum(label.counts.values())
    if (unlabelled := label.unlabelled / (total + label.unlabelled)) > _HEAVY_MASKING:
        yield f"Unlabelled: {percent(unlabelled)} of the rows have no {label.column}."
    rare = [(count, name) for name, count in label.counts.items() if count < _RARE * total / len(label.counts)]
    if rare:
        names = [f"{name} ({counted(count, 'row')})" for count, name in sorted(rare)]
        yield f"Rare classes of {label.column}: {listed(names)}, in {label.extent}."
