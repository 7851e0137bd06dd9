"""An ONNX file: the names of its tensors, and its bytes with more of them as outputs."""

from collections.abc import Iterable
from pathlib import Path

import xxhash
from google.protobuf.message import DecodeError

from tensormill import Refused
from tensormill.positions.network.protobuf import OnnxModel
from tensormill.toolkit import content_of

_MOST_BYTES = 2**31 - 1
"""Protobuf holds no larger message."""


class Model:
    """`tensors` are the inputs and all that the nodes compute, in order. `digest` covers external weights too."""

    def __init__(self, path: Path) -> None:
        if (size := path.stat().st_size) > _MOST_BYTES:
            raise Refused(
                f"--onnx {path}: {size / 2**30:.1f} GiB, but the limit of an ONNX file is 2 GiB. "
                "Save the network with its weights as external data."
            )
        self.path, self._content = path, path.read_bytes()
        try:
            graph = OnnxModel.FromString(self._content).graph
        except DecodeError:
            graph = OnnxModel().graph
        self.outputs = _texts(value.name for value in graph.output)
        if not self.outputs:
            raise Refused(
                f"--onnx {path}: not a whole ONNX file. Copy it again, or convert a .pb.gz with lc0 leela2onnx."
            )
        names = [value.name for value in graph.input[:1]] + [name for node in graph.node for name in node.output]
        self.tensors = list(dict.fromkeys(filter(None, _texts(names))))
        entries = (entry for tensor in graph.initializer for entry in tensor.external_data)
        external_files = sorted(set(_texts(entry.value for entry in entries if entry.key == b"location")))
        beside = content_of(path.parent / name for name in external_files)
        self.digest = xxhash.xxh3_64_hexdigest(self._content, seed=beside)

    def exposing(self, tensors: Iterable[str]) -> bytes:
        """The file's bytes, with these tensors among the outputs. Protobuf merges a message that is appended."""
        hidden = [{"name": name.encode()} for name in dict.fromkeys(tensors) if name not in self.outputs]
        return b"".join([self._content, OnnxModel(graph={"output": hidden}).SerializeToString()])


def _texts(names: Iterable[bytes]) -> list[str]:
    return [name.decode(errors="replace") for name in names]
