"""Meet and refract rays at a conic surface that may be toric and carry a relief. Rays are [3, rays]."""

from dataclasses import dataclass

import numpy as np

from tensormill import ItemError
from tensormill.simulate.eye.zernike import ORDER
from tensormill.simulate.points import Floats

_RELIEF_RADIUS = 6.2
_TOLERANCE, _MOST_STEPS = 1e-12, 30
_EXPONENTS = np.arange(1.0, ORDER + 1)


class TraceFailure(ItemError):
    """An eye through which some ray finds no way."""


@dataclass(frozen=True)
class Surface:
    """`apex` is [3, 1], and `turn` takes local directions to the eye's. `relief` holds monomials, as in `zernike`."""

    name: str
    apex: Floats
    turn: Floats
    radius_y: float
    conic: float
    radius_ratio: float = 1.0
    relief: Floats | None = None

    def meet(self, points: Floats, directions: Floats) -> tuple[Floats, Floats]:
        """The signed distance along each ray, and the unit normal there, which points into the eye."""
        start, along = self.turn.T @ (points - self.apex), self.turn.T @ directions
        curvature, squash = 1 / self.radius_y, np.array([[1.0], [1.0], [1 + self.conic]])
        # The conic is c (x^2 + y^2 + (1 + k) z^2) = 2 z. From the plane of its apex, the small root is the near one.
        distance = -start[2] / along[2]
        near = start + distance * along
        a = curvature * (squash * along * along).sum(axis=0)
        b = along[2] - curvature * (near * along).sum(axis=0)
        c = curvature * (near * near).sum(axis=0)
        distance += c / (b + np.copysign(np.sqrt(b * b - a * c), b))
        if self.radius_ratio == 1 and self.relief is None:
            normals = -curvature * squash * (start + distance * along)
            normals[2] += 1
        else:
            distance, normals = self._refined(start, along, distance)
        if not normals[2].min() > 0:
            raise TraceFailure(f"a ray misses the {self.name}")
        return distance, self.turn @ (normals / np.sqrt((normals * normals).sum(axis=0)))

    def _refined(self, start: Floats, along: Floats, distance: Floats) -> tuple[Floats, Floats]:
        for _ in range(_MOST_STEPS):
            points = start + distance * along
            sag, slopes = self._sag(points[:2])
            step = (sag - points[2]) / (along[2] - slopes[0] * along[0] - slopes[1] * along[1])
            distance = distance + step
            if not np.abs(step).max() > _TOLERANCE:  # NaN ends it too, and shows in the normals
                return distance, np.array([-slopes[0], -slopes[1], 1 + 0 * step])
        raise TraceFailure(f"the rays do not converge on the {self.name}")

    def _sag(self, xy: Floats) -> tuple[Floats, Floats]:
        """The height above [2, rays], and its slopes along x and y."""
        curvatures = np.array([[1 / (self.radius_y * self.radius_ratio)], [1 / self.radius_y]])
        bent = curvatures * xy
        root = np.sqrt(1 - (1 + self.conic) * (bent[0] * bent[0] + bent[1] * bent[1]))
        below = 1 + root
        sag = (bent[0] * xy[0] + bent[1] * xy[1]) / below
        slopes = bent * (2 + (1 + self.conic) * curvatures * (sag / root)) / below
        if self.relief is None:
            return sag, slopes
        powers = np.empty((ORDER + 1, *xy.shape))
        powers[0], powers[1] = 1.0, xy / _RELIEF_RADIUS
        for power in range(2, ORDER + 1):
            np.multiply(powers[power - 1], powers[1], out=powers[power])
        xs, ys = powers[:, 0], powers[:, 1]
        by_x, by_y = self.relief @ ys, self.relief.T @ xs
        slopes[0] += _EXPONENTS @ (by_x[1:] * xs[:-1]) / _RELIEF_RADIUS
        slopes[1] += _EXPONENTS @ (by_y[1:] * ys[:-1]) / _RELIEF_RADIUS
        return sag + (by_x * xs).sum(axis=0), slopes


def refracted(directions: Floats, normals: Floats, ratio: float, name: str) -> Floats:
    """`ratio` is the index before the surface over that behind it."""
    cosines = (directions * normals).sum(axis=0)
    squared = 1 - ratio * ratio * (1 - cosines * cosines)
    if not cosines.min() > 0:
        raise TraceFailure(f"a ray misses the {name}")
    if not squared.min() >= 0:
        raise TraceFailure(f"total internal reflection at the {name}")
    bent: Floats = ratio * directions + (np.sqrt(squared) - ratio * cosines) * normals
    return bent
