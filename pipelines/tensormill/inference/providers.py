"""Which of onnxruntime's execution providers computes, and on which GPU."""

import fcntl
import itertools
import logging
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import xxhash

from tensormill import Outage, Refused
from tensormill.toolkit import nearest

AUTO, CPU = "auto", "CPUExecutionProvider"

_NVIDIA = ("CUDAExecutionProvider", "TensorrtExecutionProvider")
_AMD = ("MIGraphXExecutionProvider", "ROCMExecutionProvider")
_AUTO_ORDER = (_NVIDIA[0], *_AMD)
_SHARED_FOLDER = "/dev/shm"  # A job queue often gives each job a TMPDIR of its own.

_REINSTALL = 'pip uninstall -y onnxruntime onnxruntime-gpu && pip install "onnxruntime-gpu[cuda,cudnn]"'
"""The two packages own the same files, so whichever was installed last has replaced the other."""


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
            "Choose one of those, or install a build that has it."
            + (f" Run: {_REINSTALL}" if provider in _NVIDIA else "")
        )
    return provider


class Seat:
    """A number that no other worker with the same GPUs holds: a lock on a file, so a crash frees it too."""

    def __init__(self, gpus: list[str]) -> None:
        stem = f"tensormill-gpu-{os.getuid()}-{xxhash.xxh3_64_hexdigest(ascii(gpus).encode())}"
        folder = _SHARED_FOLDER if os.access(_SHARED_FOLDER, os.W_OK) else tempfile.gettempdir()
        for number in itertools.count():
            path = Path(folder, f"{stem}-{number}")
            self._file = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), "wb")
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self._file.close()
            else:
                self.device = number % len(gpus)
                return

    def leave(self) -> None:
        self._file.close()


def take_seat(provider: str) -> Seat | None:
    """Where there are several GPUs, workers take them in turn."""
    gpus = _visible_gpus(provider)
    return Seat(gpus) if len(gpus) > 1 else None


def options_of(provider: str, seat: Seat | None) -> dict[str, Any]:
    """Load what a provider needs, and return its options."""
    import onnxruntime

    if provider in _NVIDIA and hasattr(onnxruntime, "preload_dlls"):
        onnxruntime.preload_dlls()  # Without this, CUDA libraries that pip installed are not found.
    # TF32, which is CUDA's default, keeps only 10 bits of each float32 in matrix products.
    return ({"use_tf32": 0} if provider == _NVIDIA[0] else {}) | ({"device_id": seat.device} if seat else {})


def confirm(asked: str, chosen: str, running: str) -> str:
    """Return the short name of the provider that runs, and report a GPU that it leaves unused.

    onnxruntime carries on with the CPU when a provider does not start, and only prints that it did.
    """
    warn, is_auto = logging.getLogger("tensormill").warning, asked.lower() == AUTO
    if running != chosen:
        cure = "Check the device and its drivers" + (f", then run: {_REINSTALL}" if chosen in _NVIDIA else ".")
        if not is_auto:
            raise Outage(f"--ort-provider {asked} did not start, and cpu was not chosen. {cure}")
        warn("%s did not start, so the model runs on %s. %s", _short(chosen), _short(running), cure)
    elif is_auto and running == CPU and _listed_by_nvidia_smi() and _visible_gpus(_NVIDIA[0]) not in ([], ["-1"]):
        warn("A worker has an NVIDIA GPU, but its onnxruntime has no CUDA, so the CPU is used. Run: %s", _REINSTALL)
    return _short(running)


def _visible_gpus(provider: str) -> list[str]:
    if provider in _AMD:
        return _listed_in("HIP_VISIBLE_DEVICES") or _listed_in("ROCR_VISIBLE_DEVICES")
    if provider not in _NVIDIA:
        return []
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return _listed_in("CUDA_VISIBLE_DEVICES")
    return _listed_by_nvidia_smi()


def _listed_by_nvidia_smi() -> list[str]:
    try:
        listed = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, timeout=60, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    return [line for line in listed.splitlines() if line.startswith("GPU ")]


def _listed_in(variable: str) -> list[str]:
    return os.environ.get(variable, "").replace(",", " ").split()


def _short(provider: str) -> str:
    return provider.lower().removesuffix("executionprovider")
