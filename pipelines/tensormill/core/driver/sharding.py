"""Turn the options of sharded exports into their `Sharding`, on top of what each export was given before."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from tensormill.core.contract.options import ShardOptions
from tensormill.dataset.export_records import read_records
from tensormill.errors import Refused
from tensormill.export.contract import AnyExport
from tensormill.export.sharded.contract import ShardedExport, Sharding
from tensormill.store.contract import Store

_USUAL_SPLIT = (("train", 0.8), ("validation", 0.1), ("test", 0.1))
_SMALLEST_SHARD = 1000


def with_sharding(exports: Mapping[str, AnyExport], store: Store, options: ShardOptions) -> dict[str, AnyExport]:
    """An export keeps each option that is not given again, so a later build never mixes the test rows back in."""
    given, found = _given(options), dict(exports)
    sharded = {name: export for name, export in exports.items() if isinstance(export, ShardedExport)}
    if given and not sharded:
        raise Refused(
            "--split, --split-by, --split-seed, --shard-size and --image-fields are for the webdataset and "
            "huggingface exports. Ask for one of those, or leave the flag out."
        )
    records = read_records(store) if sharded else {}
    for name, export in sharded.items():
        before = msgspec.convert(records[name].sharding, Sharding) if name in records else Sharding()
        sharding = replace(before, **given)
        if not sharding.split and (options.split_by is not None or options.split_seed is not None):
            sharding = replace(sharding, split=_USUAL_SPLIT)
        found[name] = replace(export, sharding=sharding)
    return found


def _given(options: ShardOptions) -> dict[str, Any]:
    given: dict[str, Any] = {"split_by": options.split_by, "split_seed": options.split_seed}
    given = {name: value for name, value in given.items() if value is not None}
    if options.split == ("none",):
        if given:
            raise Refused("--split none keeps all rows together, so it takes no --split-by or --split-seed.")
        given = {"split": (), "split_by": None, "split_seed": 0}
    elif options.split:
        given["split"] = _fractions(options.split)
    if options.shard_size is not None:
        given["shard_bytes"] = _bytes(options.shard_size)
    if options.image_fields is not None:
        names = options.image_fields
        given["images"] = None if names == ("auto",) else () if names == ("none",) else names
    return given


def _fractions(words: Sequence[str]) -> tuple[tuple[str, float], ...]:
    """Names become file names and splits of the datasets library, which keeps "all" for itself."""
    pairs = [word.strip() for listed in words for word in listed.split(",") if word.strip()]
    matches = [re.fullmatch(r"(?!all=)([a-z]\w{0,39})=(\d+\.?\d*|\.\d+)", pair, re.ASCII) for pair in pairs]
    fractions = {match[1]: float(match[2]) for match in matches if match and match[1].islower()}
    if len(fractions) < len(pairs) or not math.isclose(sum(fractions.values()), 1):
        raise Refused(
            f'--split cannot be "{",".join(pairs)}". Give different names in lower case, other than "all", with '
            "fractions that add up to 1, as in train=0.8,validation=0.1,test=0.1; or none."
        )
    return tuple(fractions.items())


def _bytes(text: str) -> int:
    from dask.utils import parse_bytes

    try:
        if (size := int(parse_bytes(text))) >= _SMALLEST_SHARD and text.strip()[0].isdigit():
            return size
    except (ValueError, OverflowError):
        pass
    raise Refused(f'--shard-size cannot be "{text}". Give a size of at least 1kB, such as 256MB.')
