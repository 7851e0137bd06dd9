"""Ways to read a built episode that need no new build: other windows, label rules, channels and targets.

`open_dataset` and the exports take the same options, and both cut their windows with the functions here.
"""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill import Refused
from tensormill.episodes.grid.windows import (
    NS_PER_S,
    UNLABELLED,
    Windowing,
    centres_s,
    count_windows,
    floored,
    label_windows,
    windowing_of,
)
from tensormill.toolkit import nearest

LABEL_RULES = ("centre", "last", "majority", "any", "points")
_LABELLED_AT_ONCE = 1 << 20  # grid points

Indices = NDArray[np.int64]
Seconds = float | str


@dataclass(frozen=True)
class View:
    """`channels` and `targets` are places among the stored channels; None means all of them, in order."""

    windowing: Windowing
    label_rule: str = "centre"
    channels: tuple[int, ...] | None = None
    targets: tuple[int, ...] = ()
    horizon_points: int = 0
    around_labels: bool = False

    def windows_of(self, points: int, events: Indices) -> tuple[Indices, Indices | None]:
        """The first grid point of each window of an episode, and the class of the event that it is centred on, if any.

        A window around an event near either end reaches outside the episode, and is masked there.
        """
        if not self.around_labels:
            return np.arange(count_windows(points, self.windowing)) * self.windowing.stride_points, None
        centres = np.floor(events[:, 0] * float(self.windowing.hz / NS_PER_S) + 0.5)
        inside = (centres >= 0) & (centres < points) & (events[:, 1] != UNLABELLED)
        return centres[inside].astype(np.int64) - self.windowing.window_points // 2, events[inside, 1]

    def centres_s(self, starts: Indices) -> NDArray[np.float64]:
        return centres_s(starts, replace(self.windowing, stride_points=1))

    def labels(self, phases: Indices, starts: Indices, points: int) -> Indices:
        """y of one episode's windows: [windows], or [windows, window_points] under the rule "points"."""
        length = self.windowing.window_points
        if self.label_rule == "centre":
            return label_windows(phases, starts, replace(self.windowing, stride_points=1))
        if self.label_rule == "last":
            return self._classes_at(phases, np.minimum(starts + length, points) - 1, points)
        some_at_a_time = np.array_split(starts, 1 + len(starts) * length // _LABELLED_AT_ONCE)
        each = (self._classes_at(phases, some[:, None] + np.arange(length), points) for some in some_at_a_time)
        reduce = {"points": lambda y: y, "any": lambda y: y.max(axis=1), "majority": _most_common}[self.label_rule]
        return np.concatenate([reduce(classes) for classes in each])

    def _classes_at(self, phases: Indices, places: Indices, points: int) -> Indices:
        t_ns = floored(places.ravel(), NS_PER_S / self.windowing.hz).reshape(places.shape)
        classes = np.append(UNLABELLED, phases[:, 1])[phases[:, 0].searchsorted(t_ns, "right")]
        return np.where((places >= 0) & (places < points), classes, UNLABELLED)


def view_of(
    info: Mapping[str, Any],
    window_s: Seconds | None = None,
    stride_s: Seconds | None = None,
    label_rule: str | None = None,
    only_channels: Sequence[str] | None = None,
    targets: Sequence[str] | None = None,
    horizon_s: Seconds | None = None,
    around: str | None = None,
) -> View:
    """Check the options against a dataset's `info`. Raises `Refused` if one is wrong."""
    built, names, label_rule = (
        windowing_of(info),
        info["channel_names"],
        (label_rule or "centre").replace("center", "centre"),
    )
    if label_rule not in LABEL_RULES:
        raise Refused(f'label_rule cannot be "{label_rule}"; {nearest(label_rule, LABEL_RULES)}')
    if around not in (None, "labels"):
        raise Refused(f'around cannot be "{around}". Give "labels", for a window centred on each label.')
    if around and (stride_s is not None or not info["classes"]):
        raise Refused('around="labels" puts a window at each label, so it needs labels and takes no stride_s.')
    if (targets is None) != (horizon_s is None):
        raise Refused("targets and horizon_s go together: the channels to predict, and for how many seconds.")
    return View(
        Windowing(
            built.hz,
            built.window_points if window_s is None else points_in("window_s", window_s, built.hz),
            built.stride_points if stride_s is None else points_in("stride_s", stride_s, built.hz),
        ),
        label_rule,
        None if only_channels is None else _places("only_channels", only_channels, names),
        () if targets is None else _places("targets", targets, names),
        0 if horizon_s is None else points_in("horizon_s", horizon_s, built.hz),
        around is not None,
    )


def events_field(fields: Mapping[str, Any]) -> str:
    """The stored field with an episode's label events."""
    if "events" not in fields:
        cure = 'For a window at every label, build it with format "channels/2".'
        warnings.warn(f"This dataset holds only the labels that change the class. {cure}", stacklevel=2)
    return "events" if "events" in fields else "phases"


def names_in(view: View, info: Mapping[str, Any]) -> dict[str, list[str]]:
    """The names of X's channels, and of the targets if there are any."""
    names = info["channel_names"]
    chosen = {"channel_names": list(names) if view.channels is None else [names[place] for place in view.channels]}
    return chosen | ({"target_names": [names[place] for place in view.targets]} if view.targets else {})


def split_mask(values: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """The same array with 0 in place of NaN, and where it was valid."""
    mask = values == values
    bits = values.view(np.int32)
    bits *= mask  # This has no branch, so scattered gaps cost nothing extra.
    return values, mask


def points_in(name: str, seconds: Seconds, hz: Fraction) -> int:
    """A float that is only the nearest to a whole number of points, such as 16 / 30, counts as that number."""
    try:
        points = Fraction(str(seconds)) * hz
    except (ValueError, ZeroDivisionError):
        raise Refused(f"{name} must be a number of seconds, not {seconds!r}") from None
    if abs(points - round(points)) > points / 10**14 or not 0 < points < 2**53:
        raise Refused(f"{name}={seconds} is {points} grid points at {hz} Hz. Give a positive multiple of {1 / hz} s.")
    return round(points)


def _places(option: str, given: Sequence[str], names: Sequence[str]) -> tuple[int, ...]:
    """A name such as "action" stands for all of "action.0", "action.1" and so on."""
    places: list[int] = []
    for name in [given] if isinstance(given, str) else given:
        found = [names.index(name)] if name in names else [p for p, n in enumerate(names) if n.startswith(f"{name}.")]
        if not found:
            raise Refused(f'{option}: there is no channel "{name}"; {nearest(str(name), names)}')
        places += found
    if not places:
        raise Refused(f"{option} must name at least one channel.")
    return tuple(places)


def _most_common(classes: Indices) -> Indices:
    """Of each row. A tie goes to the lower index, and -1 counts like a class."""
    kinds = int(classes.max(initial=0)) + 2
    cells = (np.arange(len(classes))[:, None] * kinds + classes + 1).ravel()
    return np.asarray(np.bincount(cells, minlength=len(classes) * kinds).reshape(-1, kinds).argmax(axis=1) - 1)
