"""An ONNX file: the names of its tensors, and its bytes with more of them as outputs."""

from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import Any

import xxhash
from google.protobuf.message import DecodeError

from tensormill import Outage, Refused
from tensormill.inference.protobuf import message_classes
from tensormill.toolkit import content_of, nearest

_MOST_BYTES = 2**31 - 1
"""Protobuf holds no larger message."""

_DYNAMIC_QUANTIZERS = (b"DynamicQuantize",)
"""These operators take their scale from a whole batch, so a row's result depends on the rows beside it."""

_OnnxModel = message_classes(
    {
        "Model": {"graph": (7, "Graph")},
        "Graph": {
            "node": (1, ["Node"]),
            "initializer": (5, ["Data"]),
            "input": (11, ["Value"]),
            "output": (12, ["Value"]),
        },
        "Node": {"output": (2, ["bytes"]), "op_type": (4, "bytes"), "attribute": (5, ["Attribute"])},
        "Attribute": {"t": (5, ["Data"]), "g": (6, ["Graph"]), "tensors": (10, ["Data"]), "graphs": (11, ["Graph"])},
        "Data": {"name": (8, "bytes"), "external_data": (13, ["Entry"])},
        "Entry": {"key": (1, "bytes"), "value": (2, "bytes")},
        "Value": {"name": (1, "bytes")},
    }
)["Model"]


class Model:
    """An ONNX file that has been read into memory.

    `inputs` and `outputs` are names, and `tensors` names its inputs and all that its nodes compute, in order. `digest`
    is a hash that covers external weights too. A worker passes the `digest` that the driver saw, so that it never runs
    another model than the one that the build was planned with.
    """

    def __init__(self, path: Path, digest: str | None = None) -> None:
        if not path.is_file():
            raise Refused(f"--onnx {path}: {'a folder, not a file' if path.is_dir() else 'no such file'}.")
        if (size := path.stat().st_size) > _MOST_BYTES:
            raise Refused(
                f"--onnx {path}: {size / 2**30:.1f} GiB, but the limit of an ONNX file is 2 GiB. "
                "Save the network with its weights as external data."
            )
        self.path, self._content = path, path.read_bytes()
        try:
            graph = _OnnxModel.FromString(self._content).graph
        except DecodeError:
            graph = _OnnxModel().graph
        self.outputs = _texts(value.name for value in graph.output)
        if not self.outputs:
            raise Refused(
                f"--onnx {path}: not a whole ONNX file. Copy it again, or export the model to ONNX "
                "(for lc0's .pb.gz, with lc0 leela2onnx)."
            )
        weights = {tensor.name for tensor in graph.initializer}
        self.inputs = _texts(value.name for value in graph.input if value.name not in weights)
        computed = _texts(name for node in graph.node for name in node.output)
        self.tensors = list(dict.fromkeys(filter(None, [*self.inputs, *computed])))
        self.quantizes_batches = any(node.op_type.startswith(_DYNAMIC_QUANTIZERS) for node in graph.node)
        self._external_files = sorted(set(_texts(_locations(graph))))
        for name in self._external_files:
            if PurePath(name).is_absolute() or ".." in PurePath(name).parts or not (path.parent / name).is_file():
                raise Refused(f'--onnx {path}: its weights are in "{name}", which is not in its folder. Put it there.')
        beside = content_of(path.parent / name for name in self._external_files)
        self.digest = xxhash.xxh3_64_hexdigest(self._content, seed=beside)
        if digest not in (None, self.digest):
            raise Outage(f"{path} is not the file that it was when the build started")

    def require(self, tensors: Iterable[str]) -> None:
        """Refuse a name that is not one of `tensors`."""
        for name in tensors:
            if name not in self.tensors:
                raise Refused(f'{self.path} has no tensor "{name}" (see --list-probes); {nearest(name, self.tensors)}')

    def _exposing(self, tensors: Iterable[str]) -> bytes:
        """The file's bytes, with these tensors among the outputs. Protobuf merges a message that is appended."""
        if hidden := [{"name": name.encode()} for name in dict.fromkeys(tensors) if name not in self.outputs]:
            return b"".join([self._content, _OnnxModel(graph={"output": hidden}).SerializeToString()])
        return self._content


def _locations(graph: Any) -> Iterator[bytes]:
    """The files that hold the graph's external weights, including those of Constant nodes and of subgraphs."""
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    for tensor in (*graph.initializer, *(tensor for one in attributes for tensor in (*one.t, *one.tensors))):
        yield from (entry.value for entry in tensor.external_data if entry.key == b"location")
    for subgraph in (subgraph for one in attributes for subgraph in (*one.g, *one.graphs)):
        yield from _locations(subgraph)


def _texts(names: Iterable[bytes]) -> list[str]:
    return [name.decode(errors="replace") for name in names]
