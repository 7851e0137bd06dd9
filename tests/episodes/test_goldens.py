"""The four real and hand-made stores against their goldens, expected values, statuses and reasons."""

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest

import tensormill
from needs import shared
from tensormill.episodes import Rejected, open_episode, tensor_windows

STORES = ("edge", "pump", "flight", "traffic")


def by_key(path):
    return {f"{row['host_id']}/{row['episode_id']}": row for row in pq.read_table(path).to_pylist()}


def assert_same_npz(path, golden):
    with np.load(path, allow_pickle=False) as ours, np.load(golden) as theirs:
        assert sorted(ours) == sorted(theirs)
        for key in theirs:
            assert (ours[key].dtype, ours[key].shape) == (theirs[key].dtype, theirs[key].shape), key
            if key == "X":
                np.testing.assert_allclose(ours[key], theirs[key], rtol=1e-6, atol=1e-9)
            else:
                np.testing.assert_array_equal(ours[key], theirs[key])


def assert_expected(expected, X, y, mask):
    assert (len(X), mask.sum(), y.sum()) == (expected["n_windows"], expected["mask_true"], expected["y_sum"])
    assert np.abs(X, dtype=np.float64).sum() == pytest.approx(expected["x_abs_sum"], rel=1e-6)


@pytest.mark.parametrize("with_table", [False, True], ids=["scanned", "listed"])
@pytest.mark.parametrize("name", STORES)
def test_store_matches_its_goldens(name, with_table, build, tmp_path):
    source, out = shared("episodes", name), tmp_path / "out"
    table = source / "validation.parquet"
    verdicts, expected = by_key(table), by_key(source / "expected.parquet")
    usable = sorted(key for key, row in verdicts.items() if row["status"] != "rejected")

    summary = build(
        "episodes", store=source / "store", channels=source / "channels.json", validation=table if with_table else None
    )

    assert (summary.items.built, summary.items.failed) == (len(usable), 0)
    assert summary.items.skipped == (0 if with_table else len(verdicts) - len(usable))
    assert sorted(path.relative_to(out).as_posix() for path in out.glob("host=*/*")) == sorted(
        f"host={key}.npz" for key in usable
    )
    for golden in source.glob("golden/*/*.npz"):
        assert_same_npz(out / golden.relative_to(source / "golden"), golden)
    for key in usable:
        with np.load(out / f"host={key}.npz") as npz:
            assert_expected(expected[key], npz["X"], npz["y"], npz["mask"])
    if with_table:
        assert not (out / "validation.parquet").exists()
    else:
        assert pq.read_schema(out / "validation.parquet") == pq.read_schema(table)
        found = by_key(out / "validation.parquet")
        assert {k: (r["status"], r["reasons"]) for k, r in found.items()} == {
            k: (r["status"], r["reasons"]) for k, r in verdicts.items()
        }
        assert [found[key] for key in usable] == [verdicts[key] for key in usable]


@pytest.mark.parametrize("name", STORES)
def test_windows_on_demand_match_the_expected_values(name):
    source = shared("episodes", name)
    expected = by_key(source / "expected.parquet")
    for key, verdict in by_key(source / "validation.parquet").items():
        try:
            X, y, _, mask, info = tensor_windows(
                open_episode(source / f"store/{key}.tar.zst"), source / "channels.json"
            )
        except Rejected as rejection:
            assert [rejection.reason] == verdict["reasons"]
            continue
        if verdict["reasons"] == ["missing_labels"]:
            assert (info["reasons"], set(y)) == (["unlabelled_windows"], {-1})
            continue
        assert (info["status"], info["reasons"]) == (verdict["status"], verdict["reasons"])
        if info["status"] == "rejected":
            assert len(X) == 0
        else:
            assert info["t0_ns"] == expected[key]["t0_ns"]
            assert_expected(expected[key], X, y, mask)


def test_hdf5_and_the_dataset_hold_the_windows_of_the_npz_files(build, tmp_path):
    source, out = shared("episodes", "flight"), tmp_path / "out"
    build("episodes", store=source / "store", channels=source / "channels.json", export="npz,hdf5")
    files = [dict(np.load(path)) for path in sorted(out.glob("host=*/*.npz"))]
    rows = tensormill.open_dataset(out)[:]
    with h5py.File(out / "windows.h5") as file:
        for key in ("X", "mask", "y", "t_center"):
            together = np.concatenate([npz[key] for npz in files])
            np.testing.assert_array_equal(file[key][:], together, strict=True)
            np.testing.assert_array_equal(rows[key], together)
        assert list(file["episode_id"].asstr()) == [str(npz["episode_id"]) for npz in files for _ in npz["y"]]
        assert list(file["channel_names"].asstr()) == list(files[0]["channel_names"])
