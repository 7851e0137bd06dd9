"""The corpus pipeline: text as character planes in tiered shards, and the loaders that feed them to training."""

from typing import TYPE_CHECKING

from tensormill.lazy import lazy_names

if TYPE_CHECKING:
    from tensormill.corpus.config import DataConfig, TierSpec, anneal_cfg, stable_cfg
    from tensormill.corpus.decoder import decode
    from tensormill.corpus.encoder import encode, encode_many
    from tensormill.corpus.loading.shard_set import ShardSet
    from tensormill.corpus.loading.stream_loader import StreamLoader
    from tensormill.corpus.loading.tier_loader import MultiTierLoader
    from tensormill.corpus.metadata import UNK_CENTURY, UNK_REGION
    from tensormill.corpus.shards import HOLDOUT_MOD

__all__ = [
    "HOLDOUT_MOD", "UNK_CENTURY", "UNK_REGION", "DataConfig", "MultiTierLoader", "ShardSet", "StreamLoader",
    "TierSpec", "anneal_cfg", "decode", "encode", "encode_many", "stable_cfg",
]  # fmt: skip

__getattr__ = lazy_names(__name__)
