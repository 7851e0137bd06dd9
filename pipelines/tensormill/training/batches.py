"""The rows of each step of training, and reading them ahead of it."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tensormill.errors import Refused

A = TypeVar("A")
R = TypeVar("R")


@dataclass(frozen=True)
class Order:
    """A step's rows depend on neither `rank` nor `world_size`, which only pick a share of them."""

    rows: int
    batch_size: int
    seed: int
    rank: int
    world_size: int
    shuffle: bool
    drop_last: bool

    def __post_init__(self) -> None:
        for name, least in {"batch_size": 1, "seed": 0, "rank": 0, "world_size": 1}.items():
            require_whole(name, getattr(self, name), least)
        if self.rank >= self.world_size:
            raise Refused(f"rank {self.rank} is outside a world of {self.world_size}; ranks count from 0")
        if self.batch_size < self.world_size:
            raise Refused(f"batch_size {self.batch_size} counts all {self.world_size} ranks, so some would get no row")

    def steps(self, first: int, epochs: int | None) -> Iterator[NDArray[np.int64]]:
        """This rank's places at each step from `first` on. Steps count on through the epochs."""
        require_whole("step", first, 0)
        if epochs is not None:
            require_whole("epochs", epochs, 0)
        per_epoch = self.rows // self.batch_size if self.drop_last else -(-self.rows // self.batch_size)
        if not per_epoch:
            return iter(())
        begun = first // per_epoch
        return itertools.chain.from_iterable(
            self._epoch(epoch, range(max(0, first - epoch * per_epoch), per_epoch))
            for epoch in (itertools.count(begun) if epochs is None else range(begun, epochs))
        )

    def _epoch(self, epoch: int, steps: range) -> Iterator[NDArray[np.int64]]:
        places = np.arange(self.rows)
        if self.shuffle:  # numpy promises never to change RandomState's stream, so a saved step outlives upgrades
            np.random.RandomState(np.random.PCG64([self.seed, epoch])).shuffle(places)
        for step in steps:
            yield places[step * self.batch_size : (step + 1) * self.batch_size][self.rank :: self.world_size]


def read_ahead(read: Callable[[A], R], requests: Iterator[A], ahead: int) -> Iterator[R]:
    """`map`, kept `ahead` of its caller by a thread. An error is raised in its own turn."""
    require_whole("prefetch", ahead, 0)
    return _threaded(read, requests, ahead) if ahead else map(read, requests)


def _threaded(read: Callable[[A], R], requests: Iterator[A], ahead: int) -> Iterator[R]:
    pool = ThreadPoolExecutor(1, "tensormill-prefetch")
    try:
        waiting = deque(pool.submit(read, request) for request in itertools.islice(requests, ahead))
        while waiting:
            waiting.extend(pool.submit(read, request) for request in itertools.islice(requests, 1))
            yield waiting.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def require_whole(name: str, value: Any, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise Refused(f"{name} must be a whole number of at least {least}, not {value!r}")
