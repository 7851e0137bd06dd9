"""What a loader reads: tiers with their weights, and the filters on their rows."""

import logging
import math
import numbers
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tensormill import Refused
from tensormill.corpus.metadata import BRONZE, PRISTINE, REPAIRED
from tensormill.corpus.planes import Ints
from tensormill.corpus.shards import BRONZE_SHARD, MAIN_SHARD, Shard


@dataclass
class TierSpec:
    """The rows of a shard directory whose tier is `tier_filter`, or all its rows."""

    path: str | os.PathLike[str]
    weight: float
    tier_filter: str | None = None


@dataclass
class DataConfig:
    """A row is read if its clean is at least `min_clean` and its dup_frac is below `drop_dup_frac`."""

    tiers: dict[str, TierSpec]
    min_clean: float = 0.0
    drop_dup_frac: float = 0.7
    window_chars: int = 4096
    seed: int = 0
    exclude_holdout: bool = True


def stable_cfg(
    gdata: str | os.PathLike[str],
    w: Sequence[float] = (1.0, 1.0, 0.3),
    window: int = 4096,
    seed: int = 0,
    exclude_holdout: bool = True,
) -> DataConfig:
    """Gold, silver and bronze, weighted by `w`, from the folder that was a build's --out-dir."""
    if len(w) != 3:
        raise Refused(f"w must be three weights, for gold, silver and bronze, not {w!r}.")
    main, bronze = os.path.join(gdata, MAIN_SHARD), os.path.join(gdata, BRONZE_SHARD)
    tiers = {
        "gold": TierSpec(main, w[0], PRISTINE),
        "silver": TierSpec(main, w[1], REPAIRED),
        "bronze": TierSpec(bronze, w[2], BRONZE),
    }
    return DataConfig(tiers, window_chars=window, seed=seed, exclude_holdout=exclude_holdout)


def anneal_cfg(
    gdata: str | os.PathLike[str], window: int = 4096, seed: int = 0, exclude_holdout: bool = True
) -> DataConfig:
    """Gold alone."""
    tiers = {"gold": TierSpec(os.path.join(gdata, MAIN_SHARD), 1.0, PRISTINE)}
    return DataConfig(tiers, window_chars=window, seed=seed, exclude_holdout=exclude_holdout)


class Tier(NamedTuple):
    """A tier as it stood in its configuration when the loader was made."""

    name: str
    shard: Shard
    tier_filter: str | None
    min_clean: float
    drop_dup_frac: float

    def rows(self, *, exclude_holdout: bool) -> Ints:
        return self.shard.eligible(self.min_clean, self.drop_dup_frac, self.tier_filter, exclude_holdout)

    def why_empty(self) -> str:
        return (
            f'"{self.name}" has no rows left of the {len(self.shard):,} in {self.shard.path} (tiers there: '
            f"{self.shard.tier_names}; tier_filter {self.tier_filter!r}, min_clean {self.min_clean}, drop_dup_frac "
            f"{self.drop_dup_frac})"
        )


def open_tiers(cfg: DataConfig) -> dict[Tier, float]:
    """Check a configuration, and give its tiers that have a positive weight, with that weight."""
    whole_number("window_chars", cfg.window_chars, 1)
    whole_number("seed", cfg.seed, 0)
    weights = {f'the weight of "{name}"': spec.weight for name, spec in cfg.tiers.items()}
    for name, value in {"min_clean": cfg.min_clean, "drop_dup_frac": cfg.drop_dup_frac, **weights}.items():
        if not isinstance(value, numbers.Real) or math.isnan(value) or (name in weights and math.isinf(value)):
            raise Refused(f"{name} must be a number, not {value!r}.")
    tiers = {
        Tier(name, Shard.get(spec.path), spec.tier_filter, cfg.min_clean, cfg.drop_dup_frac): float(spec.weight)
        for name, spec in cfg.tiers.items()
        if spec.weight > 0
    }
    if not tiers:
        raise Refused("no tier has a weight above 0. Give one a weight.")
    return tiers


def report_empty(empty: Sequence[Tier], *, all_of_them: bool, where: str = "") -> None:
    """A tier is never lost in silence."""
    if all_of_them:
        raise Refused(f"no tier has anything to read{where}: {'; '.join(tier.why_empty() for tier in empty)}.")
    for tier in empty:
        logging.getLogger("tensormill").warning("The tier %s%s, so it is left out.", tier.why_empty(), where)


def check_rank(rank: int, world_size: int) -> None:
    whole_number("world_size", world_size, 1)
    if whole_number("rank", rank, 0) >= world_size:
        raise Refused(f"rank must be below world_size, which is {world_size}, not {rank}.")


def whole_number(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise Refused(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)
