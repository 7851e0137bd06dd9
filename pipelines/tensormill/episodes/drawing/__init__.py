"""What the report shows of a dataset of episodes."""

from collections.abc import Iterator

from tensormill import toolkit
from tensormill.episodes.drawing.overview import classes_by_group, degraded_episodes
from tensormill.episodes.drawing.stretches import stretch_cards
from tensormill.episodes.drawing.targets import target_cards


def _draw(sample: "toolkit.Sample") -> Iterator[str]:
    yield from stretch_cards(sample)
    yield from target_cards(sample)
    yield from classes_by_group(sample)
    yield from degraded_episodes(sample)


DRAWING = toolkit.Drawing(_draw, leave_out=("episode_id", "reasons", "window", "t0_ns", "t_center"))
