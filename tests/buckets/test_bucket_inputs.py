"""Inputs in a bucket give the rows that the same files give in a folder, and are fetched only when they are needed."""

import io
import json
import random
import shutil

import pytest

import servers
import tensormill
from made import corpus, episodes, media, positions, tables
from made import map as mapped
from tensormill import Refused, Unfinished
from tensormill.dataset.manifest import dataset_store
from tensormill.dataset.status import failures
from tensormill.dataset.verify import verify
from tensormill.store import listings, ranged_file
from tensormill.toolkit import find_files, path_of

COMPANIONS = """
import os

def load(path):
    assert type(path).__name__ == "PosixPath" and os.path.isabs(path)
    label = str(path).removesuffix(".txt") + ".label"
    shared = path.parent.parent / "shared.cfg"
    if path.read_text() == "raise":
        raise ValueError(f"cannot use {path}")
    return {
        "text": path.read_text(),
        "label": open(label).read() if os.path.exists(label) else None,
        "shared": shared.read_text(),
        "beside": len(list(path.parent.glob("*.txt"))),
    }
"""


def in_bucket(settings, folder, url):
    """The same settings, with a URL for each path below the folder that is not code."""

    def moved(value):
        if isinstance(value, list):
            return list(map(moved, value))
        return str(value).replace(str(folder), url) if str(folder) in str(value) and ".py" not in str(value) else value

    return {name: moved(value) for name, value in settings.items()}


def folder_episodes(folder):
    settings = episodes.settings(folder)
    for name in "ab":
        for file, content in episodes.members(name).items():
            (path := folder / "folders" / "host" / name / file).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    (folder / "spec.json").write_text(json.dumps(episodes.spec()))
    shutil.rmtree(settings["store"])
    return {"store": folder / "folders", "channels": folder / "spec.json"}


def class_folders(folder):
    for number in range(4):
        (folder / f"class {number % 2}").mkdir(exist_ok=True)
        media.picture(number).save(folder / f"class {number % 2}" / f"é #{number}%20+.png")
    return {"inputs": str(folder), "kind": "image", "size": "8x8"}


def every_table(folder):
    for number, form in enumerate(tables.TABLE_FORMS):
        tables.write_table(folder / f"docs.{form}", tables.documents(5, 20 + 5 * number))
    return mapped.settings(folder) | {"rows": str(folder / "docs.*")}


def every_shard(folder):
    for form in tables.SHARD_FORMS:
        tables.write_shard(folder / f"docs.{form}", tables.members_of(tables.documents(4)))
    (folder / "my.py").write_text("def f(sample):\n    return {'size': len(repr(sorted(sample.items())))}\n")
    return {"samples": str(folder / "docs.*"), "function": f"{folder}/my.py:f"}


@pytest.mark.parametrize(
    ("pipeline", "make"),
    [
        ("episodes", episodes.settings),
        ("episodes", folder_episodes),
        ("media", media.settings),
        ("media", media.audio_settings),
        ("media", class_folders),
        ("map", every_table),
        ("map", every_shard),
        ("corpus", corpus.settings),
        ("positions", positions.settings),
    ],
    ids=lambda value: value if isinstance(value, str) else value.__name__,
)
def test_a_build_in_buckets_equals_the_local_one_and_is_not_repeated(
    quick, s3, bucket, proxy, tmp_path, pipeline, make
):
    (raw := tmp_path / "raw").mkdir()
    settings = make(raw)
    local = quick(pipeline, **settings)
    remote = in_bucket(settings, raw, servers.upload(s3, raw, f"{bucket}/raw"))
    built = quick(pipeline, out_dir=f"{bucket}/out", **remote)
    assert (built.digest, built.items, built.exports) == (local.digest, local.items, local.exports) and built.rows
    assert verify(dataset_store(f"{bucket}/out")) == []

    proxy.requests.clear()
    assert quick(pipeline, out_dir=f"{bucket}/out", **remote).items.built == 0
    named = {value for name, value in remote.items() if name in ("channels", "manifest", "onnx", "db")}
    fetched = {f"s3:/{one.path}" for one in proxy.fetches(f"{bucket}/raw/")}
    assert fetched <= named | set(remote.get("input", ()))  # These say what the items are, as they do in a folder.


def test_inputs_that_move_to_a_bucket_are_not_computed_again(quick, s3, bucket, tmp_path):
    settings = episodes.settings(tmp_path / "raw")
    quick("episodes", **settings)
    remote = in_bucket(settings, tmp_path / "raw", servers.upload(s3, tmp_path / "raw", bucket))
    assert quick("episodes", **remote).items.built == 0


def test_a_function_gets_a_local_path_and_finds_the_files_beside_it(quick, s3, bucket, proxy, tmp_path):
    (tmp_path / "my.py").write_text(COMPANIONS)
    for name, text in {"raw/aaa.txt": "a", "raw/aaa.label": "cat", "raw/bbb.txt": "b", "raw/ccc.txt": "raise"}.items():
        servers.put(s3, f"{bucket}/{name}", text.encode())
    servers.put(s3, f"{bucket}/shared.cfg", b"one")
    settings = {"files": f"{bucket}/raw/*.txt", "function": f"{tmp_path}/my.py:load"}

    def rows():
        return [tuple(row.values()) for row in tensormill.open_dataset(tmp_path / "out")]

    quick("map", **settings)
    assert rows() == [("a", "cat", "one", 3), ("b", None, "one", 3)]
    assert [one["reason"] for one in failures(dataset_store(tmp_path / "out"))] == [
        f"ValueError: cannot use {bucket}/raw/ccc.txt"
    ]
    proxy.requests.clear()
    assert quick("map", **settings).items.built == 0 and proxy.fetches(f"{bucket}/") == []
    servers.put(s3, f"{bucket}/raw/bbb.txt", b"B")  # The size stays, and perhaps the second of its time.
    assert quick("map", **settings).items.built == 1 and rows()[1][0] == "B"
    servers.put(s3, f"{bucket}/raw/aaa.label", b"dog")
    assert quick("map", **settings).items.built == 1 and rows()[0][1] == "dog"
    servers.put(s3, f"{bucket}/shared.cfg", b"two")
    with pytest.raises(Refused, match=r"shared\.cfg"):
        quick("map", **settings)


def test_an_outage_is_not_taken_for_a_missing_companion(quick, s3, bucket, proxy, tmp_path):
    (tmp_path / "my.py").write_text(COMPANIONS)
    for name in ("raw/aaa.txt", "raw/aaa.label", "shared.cfg"):
        servers.put(s3, f"{bucket}/{name}", b"x")
    proxy.fault_of = lambda request: "expired" if request.path.endswith(".label") else None
    with pytest.raises(Unfinished, match="Renew the credentials"):
        quick("map", files=f"{bucket}/raw/*.txt", function=f"{tmp_path}/my.py:load", outage_retries=0)


def test_a_listing_is_paged_and_matches_as_in_a_folder(s3, bucket, proxy, tmp_path, monkeypatch):
    names = [f"many/{number:04}.txt" for number in range(1003)]
    for name in [*names, "a.txt", "a/b.txt", "a-b/c.bin", ".hidden/d.txt", "a/.e.txt"]:
        (tmp_path / "raw" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "raw" / name).write_text("x")
    servers.upload(s3, tmp_path / "raw", f"{bucket}/raw")
    servers.files_at(s3).create_dir(f"{bucket[5:]}/raw/marker of an empty folder")
    for pattern in ("", "/many/*", "/**/*.txt", "/*", "/a*/*", "/.*/*", "/a.txt"):
        here, there = (find_files(f"{root}/raw{pattern}", "--files") for root in (tmp_path, bucket))
        assert [key for key, _ in there] == [key for key, _ in here]
    assert any("continuation-token" in one.path for one in proxy.requests) and not proxy.fetches(f"{bucket}/")

    for most_keys in (100, 10_000):  # The first is too few to hold the tree.
        monkeypatch.setattr(listings, "_MOST_KEYS", most_keys)
        proxy.requests.clear()
        with listings.listings_kept():
            assert all(path_of(f"{bucket}/raw/{name}").is_file() for name in names)
            assert not path_of(f"{bucket}/raw/many/1003.txt").is_file()
        assert len(proxy.requests) < 20


def test_a_file_reads_as_its_bytes_do(s3, bucket):
    rng = random.Random(1)
    servers.put(s3, f"{bucket}/file", content := rng.randbytes(3_000_001))
    with path_of(f"{bucket}/file").open("rb") as file, io.BytesIO(content) as plain:
        for _ in range(60):
            place, size = rng.randrange(3_100_000), rng.choice([0, 1, 70_000, 900_000, -1])
            assert [(file.seek(place), file.read(size), file.readline())] == [
                (plain.seek(place), plain.read(size), plain.readline())
            ]


def test_only_the_ranges_of_the_wanted_blocks_are_read(quick, s3, bucket, proxy, tmp_path):
    rng = random.Random(1)
    rows = [{"id": f"d{n}", "text": rng.randbytes(4000).hex()} for n in range(2400)]
    table = tables.write_table(tmp_path / "docs.parquet", rows, row_group_size=200)
    servers.put(s3, f"{bucket}/docs.parquet", table.read_bytes())
    (tmp_path / "my.py").write_text("def f(row):\n    return {'size': len(row['text'])}\n")
    settings = {"rows": f"{bucket}/docs.parquet", "key": "id", "function": f"{tmp_path}/my.py:f"}
    assert quick("map", **settings).rows == 2400
    proxy.requests.clear()
    ranged_file._chunks.held.clear()
    assert quick("map", force=["d700"], **settings).items.built == 1
    ranges = [one.range.removeprefix("bytes=").split("-") for one in proxy.fetches(f"{bucket}/docs.parquet")]
    assert 0 < sum(int(last) - int(first) for first, last in ranges) < table.stat().st_size / 3


def test_a_table_that_changes_while_it_is_read_stops_the_build(quick, s3, bucket, proxy, tmp_path):
    settings = mapped.settings(tmp_path) | {"rows": f"{bucket}/docs.jsonl"}
    servers.put(s3, settings["rows"], b'{"id": "a", "text": "old"}\n')

    def replace_it(request):
        if request.range and request.path.endswith("docs.jsonl"):
            servers.put(s3, settings["rows"], b'{"id": "a", "text": "new"}\n')

    proxy.fault_of = replace_it
    with pytest.raises(Unfinished, match="changed while the build was reading it"):
        quick("map", **settings)


def test_an_output_among_the_inputs_is_not_an_input(quick, s3, bucket, tmp_path):
    settings = {"inputs": bucket, "function": f"{tmp_path}/my.py:f", "out_dir": f"{bucket}/out", "export": ["npz"]}
    (tmp_path / "my.py").write_text("def f(path):\n    return {'size': path.stat().st_size}\n")
    servers.put(s3, f"{bucket}/a.txt", b"abc")
    assert [quick("files", **settings).items.total for _ in range(2)] == [1, 1]
