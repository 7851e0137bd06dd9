"""The few fields of ONNX models and of lc0's weights that are read here, declared for the protobuf library.

The full schemas are not used: lc0's is GPL, and importing `onnx` takes nearly a second in every worker.
"""

from typing import Any

from google.protobuf import descriptor_pb2, message_factory

# Each field has its number and its type. A type in a list is repeated.
_MESSAGES: dict[str, dict[str, tuple[int, Any]]] = {
    "OnnxModel": {"graph": (7, "Graph")},
    "Graph": {"node": (1, ["Node"]), "initializer": (5, ["Data"]), "input": (11, ["Value"]), "output": (12, ["Value"])},
    "Node": {"output": (2, ["bytes"])},
    "Data": {"external_data": (13, ["Entry"])},
    "Entry": {"key": (1, "bytes"), "value": (2, "bytes")},
    "Value": {"name": (1, "bytes")},
    "Lc0Weights": {"magic": (1, "fixed32"), "format": (4, "Format")},
    "Format": {"network_format": (2, "NetworkFormat")},
    "NetworkFormat": {"input": (1, "uint64")},
}


def _message_classes() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="networks.proto")
    for message, fields in _MESSAGES.items():
        add = file.message_type.add(name=message).field.add
        for name, (number, kind) in fields.items():
            label, kind = ("LABEL_REPEATED", kind[0]) if isinstance(kind, list) else ("LABEL_OPTIONAL", kind)
            typed = {"type_name": f".{kind}"} if kind in _MESSAGES else {"type": f"TYPE_{kind.upper()}"}
            add(name=name, number=number, label=label, **typed)
    return message_factory.GetMessages([file])


_classes = _message_classes()
OnnxModel, Lc0Weights = _classes["OnnxModel"], _classes["Lc0Weights"]
