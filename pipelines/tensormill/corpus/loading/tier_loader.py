"""Stoicheia's loader, draw for draw, with a state that can be saved."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from xxhash import xxh3_64_hexdigest

from tensormill import Refused
from tensormill.corpus.config import DataConfig, Tier, check_rank, open_tiers, report_empty, whole_number
from tensormill.corpus.planes import PLANES, Ints

_RANK_STRIDE = 1315423911


class _Deck:
    """A tier's rows on one rank, in shuffled order.

    The order is saved as the generator's state from before it was drawn, which is small for any number of rows.
    """

    def __init__(self, tier: Tier, rows: Ints) -> None:
        self.tier, self.rows = tier, rows
        self.order, self.cursor, self.size = rows.data, 0, len(rows)
        self.shuffled_from: Mapping[str, Any] | None = None
        shard = tier.shard
        # A memoryview gives Python ints several times faster than an array does.
        columns = (array.data for array in (shard.offset, shard.length, shard.region_id, shard.century_id))
        self.arrays: tuple[Any, ...] = (*columns, *(shard.planes[name] for name in PLANES))

    def shuffle(self, generator: np.random.Generator) -> None:
        self.cursor = 0
        if self.size > 1:  # a permutation of one row draws nothing
            self.shuffled_from = generator.bit_generator.state
            self.order = generator.permutation(self.rows).data


class MultiTierLoader:
    """Records, or windows of long ones, from tiers chosen by weight. Its arrays are read-only views of the shards.

    What it yields depends on the world size and on the size of each request. `StreamLoader` has neither fault.
    """

    def __init__(self, cfg: DataConfig, rank: int = 0, world_size: int = 1) -> None:
        check_rank(rank, world_size)
        weights = open_tiers(cfg)
        self.cfg, self.rank, self.world_size = cfg, int(rank), int(world_size)
        self._made_with = copy.deepcopy(cfg)
        for tier in weights:  # a pickle may be opened from another working folder
            self._made_with.tiers[tier.name].path = str(tier.shard.path)
        shares = {tier: tier.rows(exclude_holdout=cfg.exclude_holdout)[rank::world_size].copy() for tier in weights}
        self._decks = [_Deck(tier, rows) for tier, rows in shares.items() if len(rows)]
        empty = [tier for tier, rows in shares.items() if not len(rows)]
        report_empty(empty, all_of_them=not self._decks, where=f" on rank {rank} of {world_size}")

        kept = np.array([weights[deck.tier] for deck in self._decks])
        cumulative = (kept / kept.sum()).cumsum()
        self._cumulative = cumulative / cumulative[-1]
        self._generator = np.random.Generator(np.random.PCG64(int(cfg.seed) + _RANK_STRIDE * self.rank))
        for deck in self._decks:
            deck.shuffle(self._generator)
        self._chosen: list[int] = []

    @property
    def eligible(self) -> dict[str, int]:
        """How many rows each tier has on this rank."""
        return {deck.tier.name: deck.size for deck in self._decks}

    def records(self, n: int) -> Iterator[dict[str, Any]]:
        """n dicts of the five planes, region_id and century_id. Each is drawn only when it is pulled."""
        return self._draw(whole_number("n", n, 0))

    def unfinished(self) -> Iterator[dict[str, Any]]:
        """What remains of the last request, as after loading a state that was saved in the middle of one."""
        return self._draw(None)

    def state_dict(self) -> dict[str, Any]:
        """Plain values that JSON can hold."""
        return {
            "fingerprint": self._fingerprint(),
            "generator": self._generator.bit_generator.state,
            "tiers": [{"cursor": deck.cursor, "shuffled_from": deck.shuffled_from} for deck in self._decks],
            "chosen": list(self._chosen),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a `state_dict` of a loader with the same shards, settings, rank and world size."""
        if state.get("fingerprint") != self._fingerprint():
            raise Refused(
                "this state was saved with other shards, settings, rank or world size. Make the loader as it was; "
                "only StreamLoader can go on at another world size."
            )
        for deck, saved in zip(self._decks, state["tiers"], strict=True):
            if saved["shuffled_from"]:
                self._generator.bit_generator.state = saved["shuffled_from"]
                deck.shuffle(self._generator)
            deck.cursor = saved["cursor"]
        self._generator.bit_generator.state = state["generator"]
        self._chosen = list(state["chosen"])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._made_with, self.rank, self.world_size), self.state_dict()

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self.load_state_dict(state)

    def _fingerprint(self) -> str:
        tiers = [(deck.tier.shard.fingerprint, xxh3_64_hexdigest(deck.rows.data)) for deck in self._decks]
        settings = (self.rank, self.world_size, int(self._made_with.window_chars), self._cumulative.tolist())
        return xxh3_64_hexdigest(repr((tiers, settings)).encode())

    def _draw(self, n: int | None) -> Iterator[dict[str, Any]]:
        """One flat loop, since a call for each record would cost as much as the record."""
        generator, decks, window = self._generator, self._decks, int(self._made_with.window_chars)
        if n is not None:
            self._chosen = self._cumulative.searchsorted(generator.random(n), "right")[::-1].tolist()
        chosen = self._chosen
        while chosen:
            deck = decks[chosen.pop()]
            if deck.cursor == deck.size:
                deck.shuffle(generator)
            row = deck.order[deck.cursor]
            deck.cursor += 1
            offsets, lengths, regions, centuries, chars, boundary, dia, cap, punct = deck.arrays
            start, length = offsets[row], lengths[row]
            if length > window:
                after_last_word = deck.tier.shard.after_last_word
                start = after_last_word(start, start + int(generator.integers(length - window))) or start
                span = slice(start, after_last_word(start, start + window) or start + window)
            else:
                span = slice(start, start + length)
            yield {
                "chars": chars[span],
                "boundary": boundary[span],
                "dia": dia[span],
                "cap": cap[span],
                "punct": punct[span],
                "region_id": regions[row],
                "century_id": centuries[row],
            }
