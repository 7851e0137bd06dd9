import pickle

import numpy as np
import pytest

import needs
import tensormill
from tensormill import Refused
from tensormill.episodes import make_demo_store, open_episode, tensor_windows

NAMES = ("X", "y", "t_center", "mask")


@pytest.fixture(scope="module", params=["made", "pump", "edge"])
def built(request, client, tmp_path_factory):
    """The output folder, the store and the spec."""
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "made":
        store, channels = make_demo_store(folder)
    else:
        store, channels = (needs.shared("episodes", request.param, name) for name in ("store", "channels.json"))
    tensormill.build("episodes", folder / "out", client, store=store, channels=channels)
    return folder / "out", store, channels


def from_npz(out_dir, dataset):
    """The arrays of the dataset's episodes, end to end."""
    files = [dict(np.load(out_dir / f"host={key}.npz")) for key in dict.fromkeys(dataset.column("__item__"))]
    return {name: np.concatenate([file[name] for file in files]) for name in NAMES}


def test_shuffled_windows_equal_the_npz_files(built):
    dataset = tensormill.open_dataset(built[0])
    order = np.random.default_rng(0).permutation(len(dataset))
    for name, values in from_npz(built[0], dataset).items():
        np.testing.assert_array_equal(dataset[order][name], values[order], strict=True)


@pytest.mark.parametrize(("window", "stride"), [(7, 3), (2, 11), (None, 1), (75, None), (10**6, 1)])
def test_another_length_or_stride_equals_cutting_the_recordings_anew(built, window, stride):
    out_dir, store, channels = built
    stored = tensormill.open_dataset(out_dir)
    hz = int(stored.info["hz"])
    cut = {"window_s": window and f"{window}/{hz}", "stride_s": stride and f"{stride}/{hz}"}
    dataset = pickle.loads(pickle.dumps(tensormill.open_dataset(out_dir, **cut)))
    keys = dataset.column("__item__")
    exact = {name: points / hz for name, points in {"window_s": window, "stride_s": stride}.items() if points}

    for key in list(dict.fromkeys(stored.column("__item__")))[::3]:
        *expected, _ = tensor_windows(open_episode(store / f"{key}.tar.zst"), channels, **exact)
        batch = dataset[np.flatnonzero(keys == key)[::-1]]
        assert batch["window"][::-1].tolist() == list(range(len(expected[0])))
        assert set(batch["episode_id"]) <= {key.split("/")[1]}
        for name, values in zip(NAMES, expected, strict=True):
            np.testing.assert_array_equal(batch[name][::-1], values, strict=True)


@pytest.mark.parametrize("window_s", [0, -5, 0.123456, "long", float("nan")])
def test_a_window_that_is_no_whole_number_of_points_is_refused(built, window_s):
    with pytest.raises(Refused, match="window_s"):
        tensormill.open_dataset(built[0], window_s=window_s)


@pytest.mark.filterwarnings("ignore:no group")
def test_an_episode_keeps_its_side_of_the_split_however_it_is_cut(built):
    stored, recut = (tensormill.open_dataset(built[0], **cut).split() for cut in ({}, {"stride_s": 1}))
    sides = [set(side.column("__item__")) for side in stored.values()]
    assert sides == [set(side.column("__item__")) for side in recut.values()]
    assert sum(map(len, sides)) == len(set.union(*sides))


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.filterwarnings("ignore:no group")
def test_statistics_equal_numpys_on_the_valid_values_of_the_training_episodes(built, client):
    train = tensormill.open_dataset(built[0]).split()["train"]
    arrays = from_npz(built[0], train)
    channels = np.ma.MaskedArray(arrays["X"].astype(float), ~arrays["mask"]).swapaxes(0, 1)

    found = train.statistics(["X", "y"], client=client)

    for measure in ("mean", "std", "min", "max"):
        expected = [getattr(np, measure)(one.compressed()) if one.count() else np.nan for one in channels]
        np.testing.assert_allclose(getattr(found["X"], measure), expected, rtol=1e-12, atol=1e-13)
    np.testing.assert_allclose(found["X"].missing, (~arrays["mask"]).mean((0, 2)), rtol=1e-15)
    assert found["y"].classes == dict(zip(*np.unique(arrays["y"], return_counts=True), strict=True))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_dataloader_collates_windows(built):
    torch = needs.module("torch")
    dataset = tensormill.open_dataset(built[0], stride_s=100)
    batches = list(torch.utils.data.DataLoader(dataset, 64, num_workers=2, multiprocessing_context="fork"))
    for name in NAMES:
        np.testing.assert_array_equal(torch.cat([batch[name] for batch in batches]).numpy(), dataset.column(name))
