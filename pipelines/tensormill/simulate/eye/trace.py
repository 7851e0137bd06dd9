"""Trace a bundle of parallel rays through an eye, and fit its wavefront."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tensormill.simulate.eye.prescription import Eye, eye_of
from tensormill.simulate.eye.surfaces import TraceFailure, refracted
from tensormill.simulate.eye.zernike import FIT, PUPIL
from tensormill.simulate.points import Floats

_RAYS = np.hstack([np.zeros((2, 1)), PUPIL])
"""[2, rays] in the unit pupil. The chief ray is the first."""


@dataclass(frozen=True)
class Paraxial:
    """The power in dioptres, and the pupils' places on the axis."""

    power_d: float
    entrance_z: float
    entrance_radius: float
    exit_z: float


def eye_aberrations(inputs: Mapping[str, float]) -> Floats:
    """[28]: Zernike coefficients in micrometres and OSA order. An input that is left out takes its default."""
    try:
        with np.errstate(all="ignore"):
            coefficients: Floats = FIT @ _wavefront_um(eye_of(inputs))
    except (ZeroDivisionError, OverflowError):
        raise TraceFailure("the eye's geometry is degenerate") from None
    if not np.isfinite(coefficients).all():
        raise TraceFailure("a ray misses the reference sphere")
    return coefficients


def paraxial(eye: Eye) -> Paraxial:
    """By matrices on (height, index x angle): from the cornea to the stop, and from there out of the lens."""
    n, (cornea, aqueous, lens) = eye.indices, eye.gaps
    bends = [np.array([[1, 0], [(n[i] - n[i + 1]) / one.radius_y, 1]]) for i, one in enumerate(eye.surfaces)]
    steps = [np.array([[1, gap / n[i + 1]], [0, 1]]) for i, gap in enumerate(eye.gaps)]
    front, back = steps[1] @ bends[1] @ steps[0] @ bends[0], bends[3] @ steps[2] @ bends[2]
    return Paraxial(
        power_d=-1000 * float((back @ front)[1, 0]),
        entrance_z=float(front[0, 1] / front[0, 0]),
        entrance_radius=float(eye.stop_radius / front[0, 0]),
        exit_z=float(cornea + aqueous + lens - n[4] * back[0, 1] / back[1, 1]),
    )


def _wavefront_um(eye: Eye) -> Floats:
    """[rays]: the chief ray's optical path to the reference sphere, less each other ray's."""
    pupils = paraxial(eye)
    slopes = np.array([*(math.tan(math.radians(angle)) for angle in eye.field_angles), 1.0])
    directions = np.repeat(slopes[:, None] / math.hypot(*slopes), _RAYS.shape[1], axis=1)
    points = np.vstack([pupils.entrance_radius * _RAYS, np.full(_RAYS.shape[1], pupils.entrance_z)])
    paths = (directions * points).sum(axis=0)
    for surface, before, behind in zip(eye.surfaces, eye.indices, eye.indices[1:], strict=False):
        distances, normals = surface.meet(points, directions)
        points, paths = points + distances * directions, paths + before * distances
        directions = refracted(directions, normals, before / behind, surface.name)
    centre = points[:, :1] + eye.retina.meet(points[:, :1], directions[:, :1])[0] * directions[:, :1]
    offsets = points - centre
    nearest = (offsets * directions).sum(axis=0)
    radius = math.dist(centre[:, 0], (0, 0, pupils.exit_z))
    paths -= eye.indices[-1] * (nearest + np.sqrt(nearest * nearest - (offsets * offsets).sum(axis=0) + radius**2))
    wavefront: Floats = 1000 * (paths[0] - paths[1:])
    return wavefront
