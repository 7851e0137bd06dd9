import io

import numpy as np
import pytest
import soundfile
from PIL import Image

from made.media import encoded
from made.tables import write_shard
from needs import shared
from scripted import Script
from tensormill import Refused, open_dataset
from tensormill.dataset.manifest import dataset_store
from tensormill.dataset.status import failures

PICTURE = encoded(Image.new("RGB", (4, 4), "white"), "PNG")
SETTINGS = {"kind": "image", "size": "2x2", "export": "none"}


def test_a_bad_jpeg_costs_one_sample_and_is_named_with_its_shard(quick, tmp_path):
    Image.new("RGB", (16, 16), "white").save(jpeg := io.BytesIO(), "JPEG")
    good = jpeg.getvalue()
    members = [("a.jpg", good), ("a.cls", b"3\n"), ("b.jpg", good[:200]), ("c.JPG", good), ("c.txt", "é".encode())]
    write_shard(tmp_path / "train.tar", members)
    quick("media", samples=tmp_path / "*.tar", kind="image", size="4x4", export="none")
    assert [item["key"] for item in failures(dataset_store(tmp_path / "out"))] == ["train.tar/b"]
    rows = [(row["path"], row["label"], row["text"], row["image"].min()) for row in open_dataset(tmp_path / "out")]
    assert rows == [("train.tar/a.jpg", 3, None, 255), ("train.tar/c.jpg", None, "é", 255)]


def test_audio_in_a_shard_decodes_as_the_same_file_does(quick, tmp_path):
    soundfile.write(tmp_path / "a.wav", np.sin(np.arange(4000) / 5), 8000)
    write_shard(tmp_path / "a.zip", [("a.wav", (tmp_path / "a.wav").read_bytes())])
    quick("media", samples=tmp_path / "a.zip", kind="audio", export="none")
    quick("media", None, tmp_path / "files", inputs=tmp_path / "*.wav", kind="audio", export="none")
    assert np.array_equal(*(open_dataset(tmp_path / name)[0]["features"] for name in ("out", "files")))


def test_a_real_webdataset_shard_builds(quick):
    summary = quick("media", samples=shared("media/shards"), kind="image", size="8x8", export="none")
    assert (summary.rows, summary.items.failed) == (90, 0)


def test_names_with_dots_keep_their_labels_and_never_take_another_files(quick, tmp_path, caplog):
    members = [("a.1.png", PICTURE), ("a.1.cls", b"1"), ("a.1.txt", b"one"), ("a.cls", b"9")]
    members += [("b.png", PICTURE), ("b.png.cls", b"2"), ("b.png.json", b"{}")]
    members += [("c.left.png", PICTURE), ("c.cls", b"3"), ("d.1.png", PICTURE), ("d.2.cls", b"4")]
    quick("media", script := Script(), samples=write_shard(tmp_path / "a.tar", members), **SETTINGS)
    rows = [(row["label"], row["text"], row["json"]) for row in open_dataset(tmp_path / "out")]
    assert rows == [(1, "one", None), (2, None, "{}"), (3, None, None), (None, None, None)]
    said = "\n".join(script.notices) + caplog.text
    assert "null in 1 of 4 rows" in said and "end in .2.cls are not stored" in said


def test_only_a_plain_integer_is_a_class_number(quick, tmp_path):
    labels = [b" -1\r\n", b"1_0", b"9" * 19, b"cat\n", b"1 2", b""]
    members = [one for n, label in enumerate(labels) for one in ((f"{n}.png", PICTURE), (f"{n}.cls", label))]
    quick("media", samples=write_shard(tmp_path / "a.tar", members), **SETTINGS)
    assert [row["label"] for row in open_dataset(tmp_path / "out")] == [-1]
    reasons = [item["reason"] for item in failures(dataset_store(tmp_path / "out"))]
    assert len(reasons) == 5 and all("not a class number" in one and "\n" not in one for one in reasons)


def test_folders_inside_a_shard_give_labels_and_splits(quick, tmp_path):
    names = ["pets/train/cat/1.png", "pets/test/dog/1.png", "pets/test/2.png"]
    shard = write_shard(tmp_path / "a.zip", [(name, PICTURE) for name in names])
    quick("media", script := Script(), tmp_path / "plain", samples=shard, **SETTINGS)
    assert any("give --folders label" in text for text in script.notices)
    quick("media", samples=shard, folders="_/split/label", **SETTINGS)
    dataset = open_dataset(tmp_path / "out")
    assert [(row["split"], row["label"]) for row in dataset] == [("train", "cat"), ("test", "dog"), ("test", None)]
    assert dataset.info["classes"] == ["cat", "dog"]
    with pytest.raises(Refused, match="folders"):
        quick("media", samples=shard, folders="_/label/split", **SETTINGS)


def test_captions_without_labels_bring_no_warning(quick, tmp_path):
    shard = write_shard(tmp_path / "a.tar", [("a.png", PICTURE), ("a.txt", b"white")])
    quick("media", script := Script(), samples=shard, **SETTINGS)
    assert not any("label" in text for text in script.notices)
