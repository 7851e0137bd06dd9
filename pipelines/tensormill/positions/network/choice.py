"""Which network, probes and input format the flags, the probe file and the weights file add up to."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

from google.protobuf.message import DecodeError

from tensormill import Refused
from tensormill.inference import message_classes
from tensormill.positions.paths import readable_file
from tensormill.positions.planes import InputFormat
from tensormill.positions.settings import PositionsSettings
from tensormill.tables import local_path, read_blocks, read_document
from tensormill.toolkit import nearest

_KEYS = ("onnx_path", "weights_path", "tensors_to_expose")
_MAGIC = 0x1C0
_MOST_WEIGHTS_BYTES = 2 << 30  # protobuf's own limit

# Only these fields are declared, since lc0's own schema is GPL.
Lc0Weights = message_classes(
    {
        "Lc0Weights": {"magic": (1, "fixed32"), "format": (4, "Format")},
        "Format": {"network_format": (2, "NetworkFormat")},
        "NetworkFormat": {"input": (1, "uint64")},
    }
)["Lc0Weights"]


@dataclass(frozen=True)
class Choice:
    onnx: Path
    probes: tuple[str, ...]
    input_format: int


def choose_network(settings: PositionsSettings) -> Choice:
    if settings.probe_config:
        settings = _with_probe_file(settings, readable_file(settings.probe_config, "--probe-config"))
    if settings.onnx is None:
        raise Refused("--onnx is required: the network's .onnx file.")
    onnx, input_format = readable_file(settings.onnx, "--onnx"), int(settings.input_format or 1)
    if settings.weights:
        input_format = input_format_of(readable_file(settings.weights, "--weights"))
        if settings.input_format not in (None, input_format):
            raise Refused(
                f"--weights {settings.weights} has input format {input_format}, not {settings.input_format}. "
                "Leave --input-format out."
            )
    return Choice(onnx, tuple(dict.fromkeys(settings.probes)), input_format)


def input_format_of(weights: Path) -> int:
    content = bytearray()
    for block in read_blocks(weights):
        content += block
        if len(content) > _MOST_WEIGHTS_BYTES:
            raise Refused(f"--weights {weights}: larger than the limit of 2 GiB. Give --input-format in its place.")
    try:
        header = Lc0Weights.FromString(memoryview(content))
    except DecodeError:
        header = Lc0Weights()
    named = header.format.network_format.HasField("input")
    if not (header.magic == _MAGIC if header.HasField("magic") else named):
        raise Refused(f"--weights {weights}: not an lc0 network. Give its .pb.gz, or --input-format in its place.")
    input_format: int = header.format.network_format.input if named else 1
    if input_format not in get_args(InputFormat):
        raise Refused(f"--weights {weights}: input format {input_format} is not one of {get_args(InputFormat)}.")
    return input_format


def _with_probe_file(settings: PositionsSettings, path: Path) -> PositionsSettings:
    """Flags win over its paths, and add to its probes."""
    document = read_document(path)
    for key in document:
        if key not in _KEYS:
            raise Refused(f'{path}: "{key}" is not a setting; {nearest(str(key), _KEYS)}')
    tensors = document.get("tensors_to_expose") or []
    if not isinstance(tensors, list) or not all(type(name) in (str, int) for name in tensors):
        raise Refused(f"{path}: tensors_to_expose must be a list of names, such as [/block5/conv2/relu].")
    return replace(
        settings,
        onnx=settings.onnx or _path_in(path, document, "onnx_path"),
        weights=settings.weights or _path_in(path, document, "weights_path"),
        probes=(*map(str, tensors), *settings.probes),
    )


def _path_in(probe_file: Path, document: dict[str, Any], key: str) -> Path | None:
    """From the probe file's folder, or else from the current one."""
    if not (text := document.get(key)):
        return None
    if not isinstance(text, str):
        raise Refused(f"{probe_file}: {key} must be a path, not {text!r:.60}.")
    paths = [local_path(os.path.expanduser(text), base) for base in (probe_file.parent, Path.cwd())]
    return readable_file(next(filter(os.path.exists, paths), paths[0]), f"{probe_file}: {key}")
