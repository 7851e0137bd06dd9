"""The answer to --list-probes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill.infer.layout import Layout, find_layout
from tensormill.infer.padding import Row, find_padding
from tensormill.inference import Input, Model, Session

_FREE_SIZES = (16, 224, 4000)  # for tokens, pixels and samples of audio


def list_probes(model: Model) -> str:
    """A line for each tensor: its name, its shape for one row, and whether it is an input or an output.

    Shapes come from running a made-up row. If the model takes none, only the names are listed.
    """
    session = Session(model, model.tensors)
    shapes = dict.fromkeys(model.tensors, "")
    if layout := next(_layouts(session), None):
        shapes = {
            name: Input.text_of(["*" if a in layout.varying.get(name, ()) else n for a, n in enumerate(tensor.shape)])
            for name, tensor in layout.tensors.items()
            if name in model.outputs or name not in layout.unshared or layout.unshared == set(layout.tensors)
        }
    roles = dict.fromkeys(model.outputs, "output") | {one.name: f"input, {one}" for one in session.inputs}
    names, sizes = (max(map(len, column)) for column in (shapes, shapes.values()))
    return "\n".join(f"{n:<{names}}  {shape:<{sizes}}  {roles.get(n, '')}".rstrip() for n, shape in shapes.items())


def _layouts(session: Session) -> Iterator[Layout]:
    padding = find_padding(session.inputs)
    for size in _FREE_SIZES:
        row: Row = {one.name: _made_up(one, size) for one in session.inputs}
        if padding:
            row[padding.mask.name][:] = 1
        try:
            yield find_layout(session, padding, row, None, sizes=True)
        except Exception:  # ONNX Runtime's errors share no narrower base.
            continue


def _made_up(wanted: Input, size: int) -> NDArray[Any]:
    axes = wanted.shape[wanted.is_batched :]
    is_free_image = len(axes) == 3 and not isinstance(axes[0], int)
    shape = [n if isinstance(n, int) else 3 if is_free_image and not axis else size for axis, n in enumerate(axes)]
    if wanted.dtype == "object":
        return np.full(shape, "text", object)
    values = np.random.default_rng(0).random(shape)
    return np.array(values if wanted.dtype.startswith("float") else (values < 0.5) | (not shape), wanted.dtype)
