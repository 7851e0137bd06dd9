"""Telemetry recordings into labelled windows."""

from typing import TYPE_CHECKING

from tensormill.lazy import lazy_names

if TYPE_CHECKING:
    from tensormill.episodes.on_demand import tensor_windows
    from tensormill.episodes.rejected import Rejected
    from tensormill.episodes.spec.loading import channel_names, load_spec
    from tensormill.episodes.store.episode import open_episode
    from tensormill.episodes.synthetic import make_demo_store

__all__ = ["Rejected", "channel_names", "load_spec", "make_demo_store", "open_episode", "tensor_windows"]

__getattr__ = lazy_names(__name__)
