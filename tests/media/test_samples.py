import io

import numpy as np
import soundfile
from PIL import Image

from made.tables import write_shard
from needs import shared
from tensormill import open_dataset
from tensormill.dataset.manifest import dataset_store
from tensormill.dataset.status import failures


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
