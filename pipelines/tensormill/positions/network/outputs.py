"""Which tensors are stored, under which names: the network's heads, and the probes."""

import math
import re
from collections.abc import Mapping, Sequence

from tensormill import Refused
from tensormill.inference import Model, Tensor, field_names

# For each head: lc0's name for it, words that another name may have, and its size for one position.
_HEADS = {
    "policy": ("/output/policy", "policy", 1858),
    "wdl": ("/output/wdl", "wdl", 3),
    "value_head": ("/output/value", "value", 1),
    "moves_left": ("/output/mlh", "mlh|moves", 1),
}


def find_heads(model: Model, measured: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """By lc0's names; where they were changed, by a word of the name and the size, and then by the size alone."""
    heads = {key: measured[name] for key, (name, _, _) in _HEADS.items() if name in measured}
    outputs = [measured[name] for name in model.outputs if name in measured]
    for by_word in (True, False):
        for key, (_, words, size) in _HEADS.items():
            free = (one for one in outputs if one not in heads.values() and math.prod(one.shape) == size)
            found = next((one for one in free if not by_word or re.search(words, one.name, re.IGNORECASE)), None)
            if found and key not in heads and (by_word or key != "value_head" or "wdl" not in heads):
                heads[key] = found
    if not heads:
        raise Refused(
            f"--onnx {model.path}: none of its outputs ({', '.join(model.outputs)}) is a policy or a value. "
            "Give an lc0 network."
        )
    return {key: heads[key] for key in _HEADS if key in heads and (key != "value_head" or "wdl" not in heads)}


def name_probes(probes: Sequence[str], measured: Mapping[str, Tensor]) -> dict[str, Tensor]:
    for name in probes:
        if name not in measured:
            raise Refused(f'"{name}" cannot be a probe: it has no values for each position. See --list-probes.')
    return {key: measured[name] for key, name in field_names(probes).items()}
