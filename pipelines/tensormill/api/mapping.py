"""`tensormill.map`."""

import os
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from tensormill.api.building import build
from tensormill.core.contract.source import Source
from tensormill.dataset.status import Summary
from tensormill.errors import Refused


def map(
    function: str | Callable[..., Any],
    source: Source,
    out_dir: str | os.PathLike[str],
    *,
    params: Mapping[str, Any] = MappingProxyType({}),
    batch_size: int | None = None,
    keep: str | Sequence[str] = (),
    client: Any = None,
    **options: Any,
) -> Summary:
    """Build a dataset of what a function returns for each item of a source, or bring that dataset up to date.

    `source` comes from `tensormill.sources`. `params` are the function's keyword arguments; a class is made with them
    once a worker, and then called. With `batch_size`, the function gets and returns a dict of batches. `keep` names
    fields of the source to store too, or is "all". The rest is as for `build`.
    """
    if Source not in type(source).__mro__ or not (selected := source.settings()):
        raise Refused(f"{source!r:.60} is not a source. Give one from tensormill.sources, such as rows('*.parquet').")
    if not isinstance(params, Mapping):
        raise Refused(f"params is a dict of the function's keyword arguments, not {params!r:.60}.")
    own = {"function": function, "set": [params], "batch_size": batch_size, "keep": keep}
    return build("map", out_dir, client, **{**selected, **own, **options})
