"""Which of onnxruntime's execution providers computes, and on which GPU."""

import fcntl
import itertools
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import xxhash

from tensormill import Refused
from tensormill.toolkit import nearest

AUTO, CPU = "auto", "CPUExecutionProvider"

_NVIDIA = ("CUDAExecutionProvider", "TensorrtExecutionProvider")
_AMD = ("MIGraphXExecutionProvider", "ROCMExecutionProvider")
_AUTO_ORDER = (_NVIDIA[0], *_AMD)


def choose_provider(asked: str) -> str:
    """onnxruntime's name for a provider that it has here. "cuda" and "CUDAExecutionProvider" are both understood."""
    import onnxruntime

    available: list[str] = onnxruntime.get_available_providers()
    if asked.lower() == AUTO:
        return next((provider for provider in _AUTO_ORDER if provider in available), CPU)
    known = {_short(provider): provider for provider in onnxruntime.get_all_providers()}
    if _short(asked) not in known:
        raise Refused(f'--ort-provider "{asked}" is unknown; {nearest(_short(asked), [AUTO, *known])}')
    provider: str = known[_short(asked)]
    if provider not in available:
        raise Refused(
            f"--ort-provider {asked}: not available; this onnxruntime has {', '.join(map(_short, available))}. "
            "Install a build that has it (onnxruntime-gpu for cuda and tensorrt), or choose one of those."
        )
    return provider


class Seat:
    """A number that no other worker with the same GPUs holds: a lock on a file, so a crash frees it too."""

    def __init__(self, gpus: list[str]) -> None:
        stem = f"tensormill-gpu-{os.getuid()}-{xxhash.xxh3_64_hexdigest(ascii(gpus).encode())}"
        for number in itertools.count():
            path = Path(tempfile.gettempdir(), f"{stem}-{number}")
            self._file = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), "wb")
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self._file.close()
            else:
                self.options: dict[str, Any] = {"device_id": number % len(gpus)}
                return

    def leave(self) -> None:
        self._file.close()


def take_seat(provider: str) -> Seat | None:
    """Where there are several GPUs, workers take them in turn."""
    gpus = _visible_gpus(provider)
    return Seat(gpus) if len(gpus) > 1 else None


def _visible_gpus(provider: str) -> list[str]:
    if provider in _AMD:
        return _listed_in("HIP_VISIBLE_DEVICES") or _listed_in("ROCR_VISIBLE_DEVICES")
    if provider not in _NVIDIA:
        return []
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return _listed_in("CUDA_VISIBLE_DEVICES")
    try:
        listed = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, timeout=60, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    return [line for line in listed.splitlines() if line.startswith("GPU ")]


def _listed_in(variable: str) -> list[str]:
    return os.environ.get(variable, "").replace(",", " ").split()


def _short(provider: str) -> str:
    return provider.lower().removesuffix("executionprovider")
