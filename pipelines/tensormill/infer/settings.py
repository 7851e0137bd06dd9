"""The settings of the infer pipeline."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from tensormill import setting
from tensormill.sources import SourceSettings

Pool = Literal["mean", "first", "none"]


@dataclass(frozen=True)
class InferSettings(SourceSettings):
    onnx: Path = setting(kind="code", metavar="FILE", help="the model")
    feed: tuple[Any, ...] = setting(
        (), metavar="INPUT=FIELD", help="where an input comes from (default: the field of the same name)"
    )
    prepare: str | Callable[..., Any] | None = setting(
        None, kind="code", metavar="FILE.py:NAME", help="takes a batch; returns a dict of the model's inputs"
    )
    outputs: tuple[str, ...] | None = setting(None, metavar="NAME", help="outputs to store, or: none (default: all)")
    probes: tuple[str, ...] = setting((), metavar="NAME", help="inner tensors to store beside the outputs")
    list_probes: bool = setting(False, kind="run", help="show the model's tensors and their shapes; build nothing")
    pool: Pool = setting("none", help="reduce each tensor over its tokens, frames or pixels")
    dtype: Literal["float16", "float32", "float64"] | None = setting(
        None, help="store floats as this type (default: the model's)"
    )
    keep: tuple[str, ...] = setting((), metavar="NAME", help="fields of the source to store too, or: all")
    batch_size: int = setting(32, kind="run", minimum=1, help="the most rows that --prepare or the model gets at once")
    ort_provider: str = setting("auto", kind="run", metavar="auto|cpu|cuda|...", help="where onnxruntime computes")
