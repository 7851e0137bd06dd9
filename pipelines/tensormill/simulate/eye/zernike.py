"""The first 28 Zernike terms in OSA order, and the pupil points on which a wavefront is fitted to them."""

from math import comb, factorial

import numpy as np

from tensormill.simulate.points import Floats

ORDER = 6
TERMS = [(n, m) for n in range(ORDER + 1) for m in range(-n, n + 1, 2)]

_RINGS, _SPOKES = 12, 40


def _monomials(n: int, m: int) -> Floats:
    """[ORDER + 1, ORDER + 1]: the coefficient of x^i y^j in a term without its normalising factor.

    rho^|m| times the cosine or sine is the real or imaginary part of (x + iy)^|m|, and rho^2 is x^2 + y^2.
    """
    found, turns = np.zeros((ORDER + 1, ORDER + 1)), abs(m)
    for s in range((n - turns) // 2 + 1):
        squares = (n - turns) // 2 - s
        radial = (-1) ** s * factorial(n - s) / (factorial(s) * factorial(squares + turns) * factorial(squares))
        for a in range(squares + 1):
            for b in range(m < 0, turns + 1, 2):
                angular = (-1) ** (b // 2) * comb(turns, b)
                found[2 * (squares - a) + turns - b, 2 * a + b] += radial * comb(squares, a) * angular
    return found


MONOMIALS = np.array([_monomials(n, m) for n, m in TERMS])


def _quadrature() -> tuple[Floats, Floats]:
    nodes, weights = np.polynomial.legendre.leggauss(_RINGS)
    points = np.outer(np.sqrt((nodes + 1) / 2), np.exp(2j * np.pi * np.arange(_SPOKES) / _SPOKES)).ravel()
    terms = [
        np.sqrt((n + 1) * (2 if m else 1)) * np.polynomial.polynomial.polyval2d(points.real, points.imag, monomials)
        for (n, m), monomials in zip(TERMS, MONOMIALS, strict=True)
    ]
    return np.array([points.real, points.imag]), np.array(terms) * np.repeat(weights / (2 * _SPOKES), _SPOKES)


PUPIL, FIT = _quadrature()
"""[2, rays], Gauss-Legendre rings on the unit disc, and [terms, rays], which takes values there to coefficients."""
