"""Training reads from a bucket give what they give from a folder, whatever the cache holds."""

import os

import numpy as np
import pytest

import needs
import servers
import tensormill
from tensormill.training import part_cache

ROWS = 90


def make(path):
    rng = np.random.default_rng(number := int(path.read_text()))
    ragged = rng.random((number % 5, 3))
    return {"image": rng.integers(0, 256, (100, 100, 3), np.uint8), "ragged": ragged, "name": path.name, "n": number}


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    from scripted import scripted_build

    (folder := tmp_path_factory.mktemp("local") / "raw").mkdir()
    for number in range(ROWS):
        (folder / f"{number:02}").write_text(str(number))
    for limit in (30, 60, 0):  # Each build adds parts.
        scripted_build("files", folder.parent / "out", inputs=str(folder), function=make, limit=limit)
    return folder.parent / "out"


@pytest.fixture
def url(local, s3, bucket):
    return servers.upload(s3, local, bucket)


def epoch(out, **options):
    batches = tensormill.open_dataset(out).batches(16, **options)
    return [
        {name: np.asarray(values).tobytes() if name != "name" else list(values) for name, values in batch.items()}
        for batch in batches
    ]


def cached(tmp_path):
    return [path for path in (tmp_path / "cache").rglob("*") if path.is_file() and path.name != "lock"]


@pytest.mark.parametrize("gigabytes", [1, 0.0015, 0])
def test_shuffled_batches_equal_the_local_ones_and_the_cache_keeps_its_size(
    local, url, proxy, tmp_path, monkeypatch, gigabytes
):
    monkeypatch.setenv(part_cache.SIZE, str(gigabytes))
    assert epoch(url) == epoch(local)
    proxy.requests.clear()
    assert epoch(url, seed=1) == epoch(local, seed=1)
    assert sum(path.stat().st_size for path in cached(tmp_path)) <= gigabytes * 1e9
    assert bool(cached(tmp_path)) == bool(gigabytes)
    fetched = proxy.fetches(f"{url}/dataset/arrays") + proxy.fetches(f"{url}/dataset/rows")
    assert bool(fetched) == (gigabytes < 1)


def test_a_warm_cache_is_read_as_a_local_file_is(url):
    dataset = tensormill.open_dataset(url)
    assert len(dataset[:]["image"]) == ROWS
    assert dataset._gatherer._fields["image"].mapped._are_complete(np.arange(ROWS))


def test_one_row_fetches_only_its_blocks(local, url, proxy):
    assert (
        tensormill.open_dataset(url, columns=["image"])[40]["image"] == make(local.parent / "raw/40")["image"]
    ).all()
    ranges = [one.range.removeprefix("bytes=").split("-") for one in proxy.fetches(f"{url}/dataset/arrays")]
    assert 0 < sum(int(last) - int(first) for first, last in ranges) <= 2 * part_cache.BLOCK_BYTES


def test_files_that_nobody_uses_make_room(local, url, tmp_path, monkeypatch):
    monkeypatch.setenv(part_cache.SIZE, "0.01")
    (folder := tmp_path / "cache/bucket-parts").mkdir(parents=True)
    for name in (f"{'0' * 16}-1-earlier", "not-ours"):
        (folder / name).write_bytes(bytes(9_000_000))
        os.utime(folder / name, (0, 0))
    assert epoch(url) == epoch(local)
    assert (folder / "not-ours").exists() and not list(folder.glob("*-earlier"))


def test_a_shard_that_is_cut_short_is_an_error_and_is_not_cached(local, url, s3):
    shard = max((local / "dataset/arrays").glob("*/image/c*"), key=lambda path: path.stat().st_size)
    servers.put(s3, place := f"{url}/{shard.relative_to(local)}", shard.read_bytes()[:1000])
    with pytest.raises(OSError, match="cut short"):
        epoch(url)
    servers.put(s3, place, shard.read_bytes())
    assert epoch(url) == epoch(local)


@pytest.mark.filterwarnings("ignore:.*(multi-threaded|worker processes)")
@pytest.mark.parametrize("gigabytes", [1, 0])
def test_a_forked_dataloader_reads_after_its_parent_has(local, url, monkeypatch, gigabytes):
    torch = needs.module("torch")
    monkeypatch.setenv(part_cache.SIZE, str(gigabytes))
    dataset = tensormill.open_dataset(url, columns=["image", "n"])
    assert dataset[0]["n"] == 0
    how = {"shuffle": True, "num_workers": 2, "multiprocessing_context": "fork", "timeout": 200}
    batches = list(torch.utils.data.DataLoader(dataset, 8, **how))
    numbers, images = (np.concatenate([batch[name] for batch in batches]) for name in ("n", "image"))
    assert sorted(numbers) == list(range(ROWS)) and (images == tensormill.open_dataset(local)[numbers]["image"]).all()
