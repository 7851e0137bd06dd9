"""The choices that decoders and the pipeline share. It imports no codec, so `--help` stays quick."""

import numbers
import typing
from typing import Any, Literal

from tensormill import Refused
from tensormill.toolkit import nearest

Resize = Literal["stretch", "crop", "pad", "crop-or-pad"]
Features = Literal["fbank", "ludwig-fbank", "stft", "stft-phase", "group-delay", "raw"]
Window = Literal["povey", "hamming", "hann", "blackman", "bartlett"]

MAX_PIXELS = 100_000_000


def require_one_of(name: str, value: Any, choices: Any) -> None:
    if value not in typing.get_args(choices):
        raise Refused(f'{flag_of(name)} cannot be "{value}"; {nearest(str(value), typing.get_args(choices))}')


def require_number(name: str, value: Any, least: float, most: float) -> None:
    """A whole number, if `least` is one."""
    whole = isinstance(least, int)
    is_number = isinstance(value, numbers.Integral if whole else numbers.Real) and not isinstance(value, bool)
    if not (is_number and least <= value <= most):
        raise Refused(f"{flag_of(name)} must be a {'whole ' * whole}number from {least:,} to {most:,}, not {value!r}.")


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")
