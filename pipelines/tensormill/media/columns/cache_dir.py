"""Where cached columns keep their files."""

import os
from pathlib import Path

from tensormill import Refused


def get_default_lazy_cache_dir() -> Path:
    """`$TENSORMILL_CACHE`, else `tensormill` in `$XDG_CACHE_HOME` or `~/.cache`. It is created if need be."""
    own, shared = os.environ.get("TENSORMILL_CACHE"), os.environ.get("XDG_CACHE_HOME")
    root = (Path(own) if own else Path(shared or "~/.cache", "tensormill")).expanduser()
    root.mkdir(parents=True, exist_ok=True)
    return root


def resolve_lazy_cache_dir(cache_dir_or_none: str | os.PathLike[str] | None, feature_name: str) -> Path:
    """Create and return `<dir>/<feature_name>`. A name that would lead anywhere but below `<dir>` is refused."""
    name = Path(feature_name)
    if not name.parts or name.is_absolute() or ".." in name.parts or "\0" in feature_name:
        raise Refused(f"the feature name {feature_name!r} does not name a folder inside the cache. Use a plain name.")
    root = get_default_lazy_cache_dir() if cache_dir_or_none is None else Path(cache_dir_or_none).expanduser()
    (root / name).mkdir(parents=True, exist_ok=True)
    return root / name
