"""An ONNX file: the names of its tensors, and its bytes with more of them as outputs."""

from collections.abc import Iterable
from pathlib import Path

import xxhash

from tensormill.core.changes.input_files import content_of
from tensormill.errors import Refused
from tensormill.positions.network.protobuf import NotProtobuf, messages_at, nested, texts_at

# Field numbers of onnx.proto, from the model down.
_INPUT_NAMES, _OUTPUT_NAMES, _NODE_OUTPUTS = (7, 11, 1), (7, 12, 1), (7, 1, 2)
_EXTERNAL_DATA, _KEY, _VALUE = (7, 5, 13), 1, 2


class Model:
    """`tensors` are the inputs and all that the nodes compute, in order. `digest` covers external weights too."""

    def __init__(self, path: Path) -> None:
        self.path, self._content = path, path.read_bytes()
        try:
            self.outputs = texts_at(self._content, *_OUTPUT_NAMES)
            names = texts_at(self._content, *_INPUT_NAMES)[:1] + texts_at(self._content, *_NODE_OUTPUTS)
            beside = content_of(path.parent / name for name in self._external_files())
        except NotProtobuf:
            self.outputs = []
        if not self.outputs:
            raise Refused(
                f"--onnx {path}: not a whole ONNX file. Copy it again, or convert a .pb.gz with lc0 leela2onnx."
            )
        self.tensors = list(dict.fromkeys(filter(None, names)))
        self.digest = xxhash.xxh3_64_hexdigest(self._content, seed=beside)

    def exposing(self, tensors: Iterable[str]) -> bytes:
        """The file's bytes, with these tensors among the outputs."""
        hidden = (name for name in dict.fromkeys(tensors) if name not in self.outputs)
        return b"".join([self._content, *(nested(name.encode(), *_OUTPUT_NAMES) for name in hidden)])

    def _external_files(self) -> list[str]:
        entries = (e for e in messages_at(self._content, *_EXTERNAL_DATA) if texts_at(e, _KEY) == ["location"])
        return sorted({name for entry in entries for name in texts_at(entry, _VALUE)})
