import csv

import numpy as np
import pyarrow.parquet as pq
import pytest

from needs import ROOT, shared
from tensormill import ItemError, Refused
from tensormill.simulate import eye_aberrations
from tensormill.simulate.eye.prescription import eye_of, lens_from_volume
from tensormill.simulate.eye.trace import paraxial
from tensormill.simulate.eye.zernike import FIT, MONOMIALS, PUPIL, TERMS

OUTPUTS = [f"AberrationZ{number}" for number in range(1, 29)]


def reference(name):
    with open(shared("simulate", name)) as lines:
        return [{k: float(v) for k, v in row.items() if v and k != "case"} for row in csv.DictReader(lines)]


@pytest.mark.parametrize("table", ["cases", "random", "opticstudio"])
def test_every_reference_eye_is_matched(table):
    for row in reference(f"eye_reference_{table}.csv"):
        expected, power = [row.pop(name) for name in OUTPUTS], row.pop("PowerD", None)
        np.testing.assert_allclose(eye_aberrations(row), expected, rtol=0, atol=1e-5)
        assert power is None or paraxial(eye_of(row)).power_d == pytest.approx(power, abs=1e-4)


def test_every_reference_lens_is_matched():
    for row in reference("lens_reference.csv"):
        lens = lens_from_volume(row["LensD"], row["LensV"], row["Lens1k"], row["Lens2k"])
        assert lens == pytest.approx((row["Lens1R"], row["Lens2R"], row["LensT"]), abs=1e-3)


def test_the_default_eye_has_its_published_power_and_known_pupils():
    assert paraxial(eye_of({"Lambda": 589.3})).power_d == pytest.approx(60.42, abs=0.005)
    pupils = paraxial(eye_of({}))
    assert (pupils.entrance_z, pupils.exit_z) == pytest.approx((3.04010, 3.68249), abs=1e-5)
    assert eye_aberrations({"PupilD": 6 / 1.13341})[12] == pytest.approx(0.241908, abs=1e-5)


def test_a_long_eye_has_positive_defocus():
    assert eye_aberrations({"EyeT": 22.5})[4] < 0 < eye_aberrations({"EyeT": 25.5})[4]


def test_the_fit_recovers_each_zernike_term():
    norms = [np.sqrt((n + 1) * (2 if m else 1)) for n, m in TERMS]
    terms = np.array([np.polynomial.polynomial.polyval2d(*PUPIL, monomials) for monomials in MONOMIALS])
    np.testing.assert_allclose(FIT @ terms.T * norms, np.eye(28), atol=1e-12)


@pytest.mark.parametrize(
    "inputs", [{"PupilD": 14}, {"Cornea1R": 2, "PupilD": 6}, {"AngleHor": 89}, {"Cornea1R": 0}, {"EyeT": np.nan}]
)
def test_an_impossible_eye_fails(inputs):
    with pytest.raises(ItemError):
        eye_aberrations(inputs)


def test_an_unknown_input_is_not_ignored():
    with pytest.raises(KeyError, match='did you mean "PupilD"'):
        eye_aberrations({"PupilDia": 3})


@pytest.mark.parametrize(
    "path", ["eye_aberrations.csv", "eye_reconstruction.csv", ROOT / "examples/eye/parameters.csv"]
)
def test_a_built_eye_equals_a_direct_call(build, tmp_path, path):
    path = shared("simulate", path) if isinstance(path, str) else path
    assert build("simulate", parameters=path, generators="eye", num_samples=101).rows == 101
    eye, found = (pq.read_table(tmp_path / f"out/{name}.parquet").to_pylist()[77] for name in ("eye", "aberration"))
    assert eye.pop("sample_idx") == found.pop("sample_idx") == 77
    assert found.items() <= dict(zip(OUTPUTS, eye_aberrations(eye), strict=True)).items()


def test_a_column_that_the_eye_does_not_model_is_refused(build):
    with pytest.raises(Refused, match=r'line 2: .* does not model "FocusDioptres"'):
        build("simulate", parameters=shared("simulate", "eye_refocusing.csv"), generators="eye", num_samples=4)
