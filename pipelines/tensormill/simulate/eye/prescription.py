"""An eye's surfaces and media from its named inputs. The defaults are Navarro's relaxed wide-angle eye."""

import bisect
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tensormill.simulate.eye.surfaces import Surface, TraceFailure
from tensormill.simulate.eye.zernike import MONOMIALS, TERMS
from tensormill.simulate.points import Floats
from tensormill.toolkit import nearest

_RELIEF = [f"Cornea1Z{number}" for number in range(1, len(TERMS) + 1)]
_DEFAULTS = {
    "Lambda": 543.0, "PupilD": 4.0, "AngleHor": 0.0, "AngleVert": 0.0,
    "EyeT": 23.9203, "CorneaT": 0.55, "AqueousT": 3.05,
    "Cornea1R": 7.72, "Cornea1k": -0.26, "Cornea1Ra": 1.0, "Cornea1Th": 0.0,
    "CorneaRr": 6.5 / 7.72, "Cornea2k": 0.0, "Cornea2Ra": 1.0, "Cornea2Th": 0.0,
    "Lens1R": 10.2, "Lens2R": -6.0, "LensT": 4.0, "Lens1k": -3.1316, "Lens2k": -1.0,
    "Lensdx": 0.0, "Lensdy": 0.0, "Lensax": 0.0, "Lensay": 0.0, "Retinak": 0.0,
} | dict.fromkeys(_RELIEF, 0.0)  # fmt: skip
INPUTS = dict.fromkeys([*_DEFAULTS, "LensD", "LensV", "RetinaR"])

_WAVELENGTHS_NM = (458.0, 543.0, 589.3, 632.8)
_INDICES = np.array(
    [
        [1.0, 1.3828, 1.3445, 1.4292, 1.3428],
        [1.0, 1.3777, 1.3391, 1.4222, 1.3377],
        [1.0, 1.376, 1.3374, 1.42, 1.336],
        [1.0, 1.3747, 1.336, 1.4183, 1.3347],
    ]
)
"""Of air, cornea, aqueous, lens and vitreous, at each wavelength."""


@dataclass(frozen=True)
class Eye:
    """`surfaces` are the four that refract, and lie `gaps` apart on the axis. `indices` start with air's."""

    surfaces: list[Surface]
    gaps: tuple[float, float, float]
    indices: list[float]
    retina: Surface
    stop_radius: float
    field_angles: tuple[float, float]


def eye_of(inputs: Mapping[str, float]) -> Eye:
    for name in inputs.keys() - INPUTS.keys():
        raise KeyError(f'the eye has no input "{name}"; {nearest(name, INPUTS)}')
    v = _DEFAULTS | dict(inputs)
    if "LensD" in v or "LensV" in v:
        v["Lens1R"], v["Lens2R"], v["LensT"] = lens_from_volume(v["LensD"], v["LensV"], v["Lens1k"], v["Lens2k"])
    heights = [v[name] for name in _RELIEF]
    relief = (heights @ MONOMIALS.reshape(len(TERMS), -1)).reshape(MONOMIALS.shape[1:]) if any(heights) else None
    tilt = _rotation(1, v["Lensay"]) @ _rotation(0, v["Lensax"])
    lens_apex = _point(v["Lensdx"], v["Lensdy"], v["CorneaT"] + v["AqueousT"])
    front, back = _rotation(2, v["Cornea1Th"]), _rotation(2, v["Cornea2Th"])
    back_radius = v["CorneaRr"] * v["Cornea1R"]
    surfaces = [
        Surface("cornea's front", _point(0, 0, 0), front, v["Cornea1R"], v["Cornea1k"], v["Cornea1Ra"], relief),
        Surface("cornea's back", _point(0, 0, v["CorneaT"]), back, back_radius, v["Cornea2k"], v["Cornea2Ra"]),
        Surface("lens's front", lens_apex, tilt, v["Lens1R"], v["Lens1k"]),
        Surface("lens's back", lens_apex + v["LensT"] * tilt[:, 2:], tilt, v["Lens2R"], v["Lens2k"]),
    ]
    retina = Surface("retina", _point(0, 0, v["EyeT"]), np.eye(3), v.get("RetinaR", -v["EyeT"] / 2), v["Retinak"])
    gaps, angles = (v["CorneaT"], v["AqueousT"], v["LensT"]), (v["AngleHor"], v["AngleVert"])
    return Eye(surfaces, gaps, _indices_at(v["Lambda"]), retina, v["PupilD"] / 2, angles)


def lens_from_volume(diameter: float, volume: float, front_k: float, back_k: float) -> tuple[float, float, float]:
    """The front radius, back radius and thickness, by an empirical law that is solved for the back half's height."""
    if diameter <= 4 or volume <= 0:
        raise TraceFailure(f"no lens has the diameter {diameter:g} and the volume {volume:g}")
    middle, square = 10 / (diameter - 4), diameter * diameter
    halves, wanted = ((0.6, 1 + front_k), (1.0, 1 + back_k)), 0.3 * middle * volume

    def half_volume(height: float, a: float) -> float:
        return math.pi * square * height / 8 * (3 * square + 20 * a * height**2) / (3 * square + 24 * a * height**2)

    # A half's volume is at least 5/6 of a paraboloid's, and for a negative a it has a pole.
    poles = [diameter / math.sqrt(-8 * a) / share for share, a in halves if a < 0]
    low, high = 0.0, min([wanted * 9.6 / (math.pi * square), *poles])
    while high - low > 1e-13 * high:
        height = (low + high) / 2
        if half_volume(0.6 * height, 1 + front_k) + half_volume(height, 1 + back_k) < wanted:
            low = height
        else:
            high = height
    front, back = (a * share * low / 2 + square / (8 * share * low) for share, a in halves)
    return front, -back, 1.6 * low + middle


def _indices_at(wavelength_nm: float) -> list[float]:
    """Linear in 1 / wavelength^2, with the end segments extended."""
    above = bisect.bisect(_WAVELENGTHS_NM, wavelength_nm, 1, len(_WAVELENGTHS_NM) - 1)
    left, right = _WAVELENGTHS_NM[above - 1] ** -2, _WAVELENGTHS_NM[above] ** -2
    share = (wavelength_nm**-2 - left) / (right - left)
    return list((_INDICES[above - 1] + share * (_INDICES[above] - _INDICES[above - 1])).tolist())


def _point(x: float, y: float, z: float) -> Floats:
    return np.array([[x], [y], [z]], np.float64)


def _rotation(axis: int, degrees: float) -> Floats:
    matrix, (i, j) = np.eye(3), ((axis + 1) % 3, (axis + 2) % 3)
    matrix[i, i] = matrix[j, j] = math.cos(math.radians(degrees))
    matrix[j, i] = math.sin(math.radians(degrees))
    matrix[i, j] = -matrix[j, i]
    return matrix
