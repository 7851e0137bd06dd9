import io
import random
import stat
import tarfile
import zipfile

import pytest

from made.tables import SHARD_FORMS, documents, members_of, write_shard
from tensormill import Refused, open_dataset, sources
from tensormill.dataset.manifest import dataset_store
from tensormill.dataset.status import failures


def decoded(sample):
    return {"name": sample["__key__"], "n": int(sample["n"]), "text": sample["text"].decode()}


def decoded_together(batch):
    texts = [text.decode() for text in batch["text"]]
    return {"name": batch["__key__"], "n": [int(n) for n in batch["n"]], "text": texts}


def expected(rows):
    return [{"name": row["id"], "n": row["n"], "text": row["text"]} for row in rows]


def reasons(tmp_path):
    return {item["key"]: item["reason"] for item in failures(dataset_store(tmp_path / "out"))}


@pytest.mark.parametrize("form", SHARD_FORMS)
def test_a_bad_sample_fails_alone_and_mending_it_computes_only_that_one(quick, tmp_path, form):
    rows = documents(30)
    write_shard(tmp_path / f"a.{form}", members_of(rows[:10]))
    write_shard(tmp_path / f"b.{form}", members_of([*rows[10:20], rows[20] | {"n": "x"}, *rows[21:]]))
    settings = {"samples": tmp_path / f"*.{form}", "function": decoded_together, "batch_size": 8}
    assert quick("map", **settings).rows == 29
    assert list(reasons(tmp_path)) == [f"b.{form}/d20"]
    write_shard(tmp_path / f"b.{form}", members_of(rows[10:]))
    assert quick("map", **settings).items.built == 1
    assert list(open_dataset(tmp_path / "out")) == expected(rows)


@pytest.mark.parametrize("form", SHARD_FORMS)
def test_members_need_not_be_side_by_side_and_other_files_are_no_samples(quick, tmp_path, form):
    members = [(f"./v1.0/{name.replace('.text', '.TEXT')}", content) for name, content in members_of(documents(20))]
    random.Random(0).shuffle(members)
    write_shard(tmp_path / f"a.{form}", [("README", b""), ("v1.0/._d1.n", b""), *members])
    assert quick("map", samples=tmp_path, function=decoded).items.skipped == 1
    rows = sorted(open_dataset(tmp_path / "out"), key=lambda row: row["n"])
    assert rows == [row | {"name": f"v1.0/{row['name']}"} for row in expected(documents(20))]


@pytest.mark.parametrize(
    ("size", "rows", "key"),
    [(5 * 2048 + 1540, 5, "a.tar/d5"), (5 * 2048 + 1024, 5, "a.tar/d5"), (5 * 2048, 5, "a.tar")],
)
def test_a_cut_shard_is_named_and_gives_only_its_whole_samples(quick, tmp_path, size, rows, key):
    path = write_shard(tmp_path / "a.tar", members_of(documents(10)))
    path.write_bytes(path.read_bytes()[:size])
    assert quick("map", samples=path, function=lambda sample: {"members": len(sample)}).rows == rows
    assert list(reasons(tmp_path)) == [key]
    assert "the shard is cut short" in reasons(tmp_path)[key]


@pytest.mark.parametrize("form", ["tar.gz", "tar.xz", "zip"])
def test_a_cut_packed_shard_costs_no_other_shard(quick, tmp_path, form):
    write_shard(tmp_path / f"a.{form}", members_of(documents(10)))
    path = write_shard(tmp_path / f"b.{form}", members_of(documents(200)))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    (tmp_path / "c.tar").write_text("<html>Not found</html>\n" * 100)
    summary = quick("map", samples=tmp_path, function=decoded)
    assert list(open_dataset(tmp_path / "out")) == expected(documents(10) + documents(summary.rows - 10))
    (cut, why), other = reasons(tmp_path).items()
    assert cut.startswith(f"b.{form}") and "cut short" in why
    assert other == ("c.tar", "the shard is neither a tar nor a zip file")


def test_a_damaged_header_or_member_costs_its_own_sample(quick, tmp_path):
    path = write_shard(tmp_path / "a.tar", members_of(documents(10)))
    path.write_bytes(path.read_bytes().replace(b"d4.text", b"xx.text"))
    path = write_shard(tmp_path / "b.zip", members_of(documents(10)))
    path.write_bytes(path.read_bytes().replace(b"word 6", b"ward 6"))
    assert quick("map", samples=tmp_path, function=lambda sample: {"members": len(sample)}).rows == 18
    assert list(reasons(tmp_path)) == ["a.tar/d4", "b.zip/d6"]


def test_hard_links_long_names_and_joined_tar_files_are_read(quick, tmp_path):
    long = "f" * 120
    with tarfile.open(first := tmp_path / "first", "w") as archive:
        info = tarfile.TarInfo(f"{long}.txt")
        info.size = 2
        archive.addfile(info, io.BytesIO(b"hi"))
        info = tarfile.TarInfo("twin.txt")
        info.type, info.linkname = tarfile.LNKTYPE, f"{long}.txt"
        archive.addfile(info)
    path = write_shard(tmp_path / "a.tar", [("last.txt", b"bye"), ("last.cls", b"")])
    path.write_bytes(first.read_bytes() + path.read_bytes())
    quick("map", samples=path, function=lambda sample: {}, keep="all")
    assert list(open_dataset(tmp_path / "out")) == [
        {"key": long, "txt": b"hi", "cls": None},
        {"key": "twin", "txt": b"hi", "cls": None},
        {"key": "last", "txt": b"bye", "cls": b""},
    ]


def test_the_target_of_a_symbolic_link_is_not_taken_for_its_content(quick, tmp_path):
    with zipfile.ZipFile(write_shard(tmp_path / "a.zip", [("a.txt", b"hi")]), "a") as archive:
        link = zipfile.ZipInfo("b.txt")
        link.external_attr = (stat.S_IFLNK | 0o777) << 16
        archive.writestr(link, "a.txt")
    with tarfile.open(write_shard(tmp_path / "a.tar", [("a.txt", b"hi")]), "a") as archive:
        link = tarfile.TarInfo("b.txt")
        link.type, link.linkname = tarfile.SYMTYPE, "a.txt"
        archive.addfile(link)
    quick("map", samples=tmp_path, function=lambda sample: {}, keep=["key", "txt"])
    assert list(open_dataset(tmp_path / "out")) == [{"key": "a", "txt": b"hi"}] * 2
    assert ["is a symbolic link. Pack" in why for why in reasons(tmp_path).values()] == [True, True]


def test_a_shard_that_is_cut_within_its_first_sample_gives_no_row(quick, tmp_path):
    write_shard(tmp_path / "a.tar", members_of(documents(2)))
    path = write_shard(tmp_path / "b.tar", members_of(documents(2)))
    path.write_bytes(path.read_bytes()[:1024])
    assert quick("map", samples=tmp_path, function=lambda sample: {"members": len(sample)}).rows == 2
    assert list(reasons(tmp_path)) == ["b.tar/d0"]


@pytest.mark.parametrize(
    ("pattern", "shards"),
    [
        ("a/{08..10}.tar", ["08.tar", "09.tar", "10.tar"]),
        ("{b,a,b}/{09,10}.tar", ["a/09.tar", "a/10.tar", "b/09.tar", "b/10.tar"]),
        ("{a,b}/1*.tar", ["a/10.tar", "b/10.tar"]),
        ("[ab]/{10..10}.tar", ["a/10.tar", "b/10.tar"]),
        ("{x,y}/1*.tar", ["10.tar"]),
    ],
)
def test_braces_name_shards(quick, tmp_path, monkeypatch, pattern, shards):
    monkeypatch.chdir(tmp_path)
    for folder in ("a", "b", "{x,y}"):
        (tmp_path / folder).mkdir()
        for name in ("08", "09", "10"):
            write_shard(tmp_path / folder / f"{name}.tar", [("s.txt", b"")])
    assert [block.name for block in sources.samples(pattern).blocks()] == shards
    with pytest.raises(Refused, match=r"a/11\.tar: no such file"):
        quick("map", samples="a/{08..11}.tar", function=len)
