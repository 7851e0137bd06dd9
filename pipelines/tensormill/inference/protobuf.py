"""Read a few fields of a protobuf file without its schema, since importing `onnx` costs each process half a second."""

from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, message_factory


def message_classes(messages: Mapping[str, Mapping[str, tuple[int, Any]]]) -> Any:
    """A protobuf class for each message. Each field is given as (number, type), and a type in a list is repeated."""
    file = descriptor_pb2.FileDescriptorProto(name="messages.proto")
    for message, fields in messages.items():
        add = file.message_type.add(name=message).field.add
        for name, (number, kind) in fields.items():
            label, kind = ("LABEL_REPEATED", kind[0]) if isinstance(kind, list) else ("LABEL_OPTIONAL", kind)
            typed = {"type_name": f".{kind}"} if kind in messages else {"type": f"TYPE_{kind.upper()}"}
            add(name=name, number=number, label=label, **typed)
    return message_factory.GetMessages([file])
