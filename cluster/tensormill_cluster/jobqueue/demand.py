"""Decide how many workers to keep as a build's need for them falls and rises."""

_SURPLUS_S, _SHORTAGE_S = 20.0, 5.0


class WorkerTarget:
    """Follows the demand for workers with a delay, since a job that is given back may be slow to get again."""

    def __init__(self, most: int) -> None:
        self._most = self.workers = most
        self._differs_since: float | None = None
        self._was_surplus = False

    def update(self, demand: int | None, now: float) -> None:
        """`demand` is how many workers the remaining work can use, or None if it can use them all."""
        wanted = self._most if demand is None else max(1, min(demand, self._most))
        surplus = wanted < self.workers
        if wanted == self.workers:
            self._differs_since = None
        elif self._differs_since is None or surplus != self._was_surplus:
            self._differs_since, self._was_surplus = now, surplus
        elif now - self._differs_since >= (_SURPLUS_S if surplus else _SHORTAGE_S):
            self.workers, self._differs_since = wanted, None
