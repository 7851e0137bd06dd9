"""Packed batches that are a function of the step alone."""

import numbers
import os
import sys
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Literal

from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from tensormill import Refused
from tensormill.corpus.alphabet import Alphabet
from tensormill.corpus.config import DataConfig, Tier, check_rank, open_tiers, report_empty, whole_number
from tensormill.corpus.loading.holdout import NO_HOLDOUT, find_holdout
from tensormill.corpus.loading.packing import pack, padding_of
from tensormill.corpus.loading.schedule import Phase, phase_of, rows_before, source_of
from tensormill.corpus.loading.tier_stream import Span, TierStream
from tensormill.corpus.shards import HOLDOUT_MOD, Shard

Packed = dict[str, NDArray[Any]]

_ROWS_A_PIECE = 4
_SLACK_SHARE = 200
"""A row's ends move back to a word's by at most this part of its width, so that it is at least 99% full."""


class StreamLoader:
    """Each step is `global_rows` rows of `cfg.window_chars` letters, of which a rank gets its share.

    `loader[i]` is the batch i steps ahead of `loader.step`, so PyTorch's DataLoader takes it as a map-style dataset.
    """

    def __init__(
        self,
        cfg: DataConfig,
        global_rows: int,
        rank: int = 0,
        world_size: int = 1,
        *,
        steps: int | None = None,
        weights_by: Literal["letters", "records"] = "letters",
        anneal: DataConfig | None = None,
        anneal_at: int | None = None,
        holdout: float = 1 / HOLDOUT_MOD,
        cache: str | os.PathLike[str] | None = None,
    ) -> None:
        _check_batch(global_rows, rank, world_size)
        _check_mix(cfg, weights_by, anneal, anneal_at, holdout)
        self.global_rows, self.rank, self.world_size = int(global_rows), int(rank), int(world_size)
        self.step, self.steps = 0, None if steps is None else whole_number("steps", steps, 0)
        self._made_in_worker = _torch_worker() is not None  # and so is a rank of its own
        mixes = [(0, open_tiers(cfg)), *([(int(anneal_at or 0), open_tiers(anneal))] if anneal else [])]
        self._width, self._slack = int(cfg.window_chars), int(cfg.window_chars) // _SLACK_SHARE
        # The tiers' names are part of the seed, so that an anneal that is run on its own replays no order.
        self._seed = f"{cfg.seed} {[tier.name for tier in mixes[0][1]]}"
        self._tiers = list(dict.fromkeys(tier for _, weights in mixes for tier in weights))
        shards = list(dict.fromkeys(tier.shard for tier in self._tiers))
        self.padding = padding_of(_one_alphabet(shards))
        held = find_holdout(shards, holdout, cache) if cfg.exclude_holdout and holdout else [NO_HOLDOUT] * len(shards)
        self._holdouts = dict(zip(shards, held, strict=True))
        self._phases = [self._phase(step, weights, weights_by) for step, weights in mixes]

    def __len__(self) -> int:
        """The steps that remain. Without `steps` that is as many as Python can count."""
        return sys.maxsize if self.steps is None else max(0, self.steps - self.step)

    def __getitem__(self, ahead: int) -> Packed:
        if not 0 <= ahead < len(self):
            raise IndexError(f"there is no batch {ahead} steps ahead of step {self.step}")
        return self.batch(self.step + int(ahead))

    def __iter__(self) -> Iterator[Packed]:
        """The remaining batches, moving `step` on. Its copies in a DataLoader's workers take turns."""
        worker = None if self._made_in_worker else _torch_worker()
        turn, workers = (worker.id, worker.num_workers) if worker else (0, 1)
        while turn < len(self):
            batch = self[turn]
            self.step += workers
            yield batch

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_streams"}

    def batch(self, step: int) -> Packed:
        """This rank's rows of any step: the five planes, region_id, century_id and seg_id, each [rows, T]."""
        return pack(self._rows(step), self._width, self.padding)

    def spans(self, step: int) -> list[list[Span]]:
        """For each row of `batch(step)`, where each of its segments comes from."""
        return [spans for _, spans in self._rows(step)]

    def mix(self, start: int = 0, stop: int | None = None) -> dict[str, dict[str, float]]:
        """By tier, what all ranks together draw in the steps [start, stop), by default in those up to now."""
        start = whole_number("start", start, 0)
        stop = whole_number("stop", self.step if stop is None else stop, start)
        report: dict[str, dict[str, float]] = {}
        counts = (rows_before(self._phases, step * self.global_rows) for step in (start, stop))
        for stream, first, last in zip(self._streams, *counts, strict=True):
            if stream.letters:
                low, high = self._edge(stream, first), self._edge(stream, last)
                drawn = report.setdefault(stream.tier.name, {"letters": 0, "records": 0, "epochs": 0.0})
                drawn["letters"] += high - low
                drawn["records"] += stream.records_before(high) - stream.records_before(low)
                drawn["epochs"] += (high - low) / stream.letters
        for unit in ("letter", "record"):
            total = sum(drawn[f"{unit}s"] for drawn in report.values())
            for drawn in report.values():
                drawn[f"{unit}_share"] = drawn[f"{unit}s"] / max(total, 1)
        return report

    def held_out(self) -> Iterator[dict[str, Any]]:
        """Each held-out record of the shards, whole: its planes, id, tier, region_id and century_id."""
        for shard, holdout in self._holdouts.items():
            for row in holdout.rows.tolist():
                span = slice(shard.offset[row], shard.offset[row] + shard.length[row])
                yield {name: plane[span] for name, plane in shard.planes.items()} | {
                    "id": shard.ids[row].as_py(),
                    "tier": shard.tier[row],
                    "region_id": int(shard.region_id[row]),
                    "century_id": int(shard.century_id[row]),
                }

    def state_dict(self, step: int | None = None) -> dict[str, Any]:
        """The same on every rank. Under a DataLoader, which fetches ahead, give the step to go on from."""
        step = whole_number("step", self.step if step is None else step, 0)
        return {"step": step, "fingerprint": self._fingerprint(step)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from the step at which `state_dict` was called. The rank and the world size may differ."""
        step = whole_number('the state\'s "step"', state.get("step"), 0)
        if state.get("fingerprint") != self._fingerprint(step):
            raise Refused(
                "this state was saved with other shards, weights, filters, seed, holdout, window or global_rows. "
                "Only the rank, the world size, `steps` and an anneal that has not begun may differ."
            )
        self.step = step

    @cached_property
    def _streams(self) -> list[TierStream]:
        longest = _ROWS_A_PIECE * self._width
        return [
            TierStream(tier, self._holdouts[tier.shard], longest, f"{self._seed} {place}")
            for place, tier in enumerate(self._tiers)
        ]

    def _phase(self, step: int, weights: Mapping[Tier, float], weights_by: str) -> Phase:
        """Rows hold equally many letters, so a share of records is had by weighting with their mean length."""
        empty = [stream.tier for stream in self._streams if stream.tier in weights and not stream.letters]
        report_empty(empty, all_of_them=len(empty) == len(weights))
        scales = [s.letters / max(1, s.records if weights_by == "records" else s.letters) for s in self._streams]
        scaled = [weights.get(tier, 0.0) * scale for tier, scale in zip(self._tiers, scales, strict=True)]
        return phase_of(step * self.global_rows, scaled)

    def _rows(self, step: int) -> list[tuple[Shard, list[Span]]]:
        count, rows = self.global_rows // self.world_size, []
        first = whole_number("step", step, 0) * self.global_rows + self.rank * count
        for row in range(first, first + count):
            place, filled = source_of(self._phases, row)
            stream = self._streams[place]
            spans = stream.spans(self._edge(stream, filled), self._edge(stream, filled + 1))
            rows.append((stream.tier.shard, list(spans)))
        return rows

    def _edge(self, stream: TierStream, rows: int) -> int:
        """Where in a tier's line of letters so many of its rows end."""
        return stream.word_start(rows * (self._width - self._slack), self._slack)

    def _fingerprint(self, step: int) -> str:
        """Of all that the steps before this one depend on."""
        begun = [phase for phase in self._phases if phase.first_row < max(1, step * self.global_rows)]
        mixes = [
            (phase.first_row, [(s.fingerprint, cut) for s, cut in zip(self._streams, phase.cuts, strict=True) if cut])
            for phase in begun
        ]
        return xxh3_64_hexdigest(repr((self.global_rows, self._width, mixes)).encode())


def _torch_worker() -> Any:
    """Which worker of a DataLoader this process is, if any. If torch is not loaded it is none."""
    torch_data = sys.modules.get("torch.utils.data")
    return torch_data.get_worker_info() if torch_data else None


def _check_batch(global_rows: int, rank: int, world_size: int) -> None:
    check_rank(rank, world_size)
    if whole_number("global_rows", global_rows, 1) % world_size:
        raise Refused(f"global_rows must be a multiple of world_size, which is {world_size}, not {global_rows}.")


def _check_mix(
    cfg: DataConfig, weights_by: str, anneal: DataConfig | None, anneal_at: int | None, holdout: float
) -> None:
    if weights_by not in ("letters", "records"):
        raise Refused(f'weights_by must be "letters" or "records", not {weights_by!r}.')
    if not (isinstance(holdout, numbers.Real) and 0 <= float(holdout) < 1):
        raise Refused(f"holdout is the share of records to hold out, from 0 to below 1, not {holdout!r}.")
    if (anneal is None) != (anneal_at is None):
        raise Refused("anneal and anneal_at go together: a configuration, and the step at which it takes over.")
    if anneal is not None:
        whole_number("anneal_at", anneal_at, 0)
        if anneal.window_chars != cfg.window_chars:
            raise Refused(f"anneal has window_chars {anneal.window_chars}, not {cfg.window_chars}. Make them equal.")


def _one_alphabet(shards: list[Shard]) -> Alphabet:
    for shard in shards:
        if shard.alphabet != shards[0].alphabet:
            raise Refused(f"{shard.path} and {shards[0].path} were built with different alphabets.")
    return shards[0].alphabet
