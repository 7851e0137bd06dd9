"""Images and audio: columns that decode on demand, ready decoders, and a pipeline that decodes ahead of training."""

from typing import TYPE_CHECKING

from tensormill.lazy import lazy_names

if TYPE_CHECKING:
    from tensormill.media.audio.decoder import AudioDecoder
    from tensormill.media.columns.cache_dir import get_default_lazy_cache_dir, resolve_lazy_cache_dir
    from tensormill.media.columns.cached import CachedLazyColumn, is_cached_lazy_column
    from tensormill.media.columns.lazy import LazyColumn, is_lazy_column
    from tensormill.media.image.decoder import ImageDecoder, images_as_float

__all__ = [
    "AudioDecoder", "CachedLazyColumn", "ImageDecoder", "LazyColumn", "get_default_lazy_cache_dir", "images_as_float",
    "is_cached_lazy_column", "is_lazy_column", "resolve_lazy_cache_dir",
]  # fmt: skip

__getattr__ = lazy_names(__name__)
