"""Run ONNX models with ONNX Runtime, and keep any of their inner tensors. docs/infer.md has an example."""

from typing import TYPE_CHECKING

from tensormill.lazy import lazy_names

if TYPE_CHECKING:
    from tensormill.inference.model import Model
    from tensormill.inference.protobuf import message_classes
    from tensormill.inference.providers import choose_provider
    from tensormill.inference.session import Input, Session
    from tensormill.inference.tensors import Tensor, field_names, measure

__all__ = ["Input", "Model", "Session", "Tensor", "choose_provider", "field_names", "measure", "message_classes"]

__getattr__ = lazy_names(__name__)
