import csv
import datetime
import unicodedata

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import needs
import tensormill
from commands import cli
from made import media as made
from tensormill import Refused
from tensormill.dataset.manifest import dataset_store
from tensormill.dataset.stored import StoredDataset
from tensormill.media import AudioDecoder, ImageDecoder
from tensormill.media.pipeline import Media


@pytest.fixture
def images(tmp_path):
    return made.settings(tmp_path / "in")


def rows(tmp_path):
    return tensormill.open_dataset(tmp_path / "out")[:]


def reasons(tmp_path):
    entries = pa.concat_tables(StoredDataset(dataset_store(tmp_path / "out")).ledgers()).to_pylist()
    return {entry["key"]: entry["reason"] for entry in entries if entry["reason"]}


def listed(**settings):
    pipeline = Media(**settings)
    pipeline.check()
    return pipeline.schema(), list(pipeline.items())


def test_rows_and_exports_hold_what_the_decoder_gives(build, images, tmp_path):
    build("media", **images)
    expected = np.stack([ImageDecoder((16, 24))(tmp_path / "in" / f"{row}.png") for row in range(6)])
    found = rows(tmp_path)
    np.testing.assert_array_equal(found["image"], expected, strict=True)
    assert expected.shape == (6, 3, 16, 24) and found["weight"].tolist() == [0, 0.5, 1, 1.5, 2, 2.5]
    with np.load(tmp_path / "out" / "data.npz") as npz, h5py.File(tmp_path / "out" / "data.h5") as h5:
        assert np.array_equal(npz["image"], expected) and np.array_equal(h5["image"], expected)
        assert npz["label"].tolist() == list(h5["label"].asstr()) == ["cat", "dog"] * 3


def test_each_bad_row_fails_alone_and_no_label_moves(images, tmp_path):
    folder = tmp_path / "in"
    (folder / "1.png").write_bytes((folder / "1.png").read_bytes()[:300])
    (folder / "2.png").write_text("not a picture")
    made.picture(3, 100, 100).save(folder / "3.png")
    lines = ["0.png,a", "1.png,b", "2.png,c", ",d", "3.png,e", "gone.png,f", "4.png,g,h", "5.png,i", "0.png,j"]
    (folder / "files.csv").write_text("\n".join(["path,label", *lines]))
    flags = "--kind", "image", "--size", "40x60", "--max-pixels", 9999, "--workers", 1, "--json"
    ran = cli("build", "media", "--manifest", images["manifest"], "--out-dir", tmp_path / "out", *flags, expect=3)
    assert ran.json["items"] == {"total": 9, "built": 3, "reused": 0, "skipped": 0, "failed": 6}
    found = rows(tmp_path)
    assert found["label"].tolist() == ["a", "i", "j"]
    assert np.array_equal(found["image"].transpose(0, 2, 3, 1), [made.picture(seed) for seed in (0, 5, 0)])
    words = {"1.png": "truncated", "2.png": "not an image", "line 5": "path is empty", "3.png": "limit of 9,999 pixels"}
    words |= {"gone.png": "missing", "line 8": "3 cells"}
    assert reasons(tmp_path).keys() == words.keys()
    assert all(words[key] in reason for key, reason in reasons(tmp_path).items())


def test_only_changed_rows_are_built_again_and_changed_settings_are_refused(build, images, tmp_path):
    build("media", **images, export="none")
    made.picture(9).save(tmp_path / "in" / "2.png")
    images["manifest"].write_text(images["manifest"].read_text().replace("5.png,dog", "5.png,fox"))
    items = build("media", **images, channels=3, export="none").items
    assert (items.built, items.reused) == (2, 4) and rows(tmp_path)["label"][5] == "fox"
    with pytest.raises(Refused, match="--resize was 'stretch' and is 'crop'"):
        build("media", **images, resize="crop")


def test_class_folders_give_the_label(build, tmp_path, caplog):
    caplog.set_level("WARNING")
    for name in ("cat/a.PNG", "cat/more/b.jpg", "dog/a.png", "loose.png", "dog/.hidden.png"):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        made.picture().save(tmp_path / "in" / name)
    (tmp_path / "in" / "dog" / "notes.txt").write_text("woof")
    assert "1 .txt" in (listed(inputs=tmp_path / "in", kind="image", size="8") and caplog.text)
    build("media", inputs=tmp_path / "in", kind="image", size="8", export="none")
    assert rows(tmp_path)["path"].tolist() == ["cat/a.PNG", "cat/more/b.jpg", "dog/a.png", "loose.png"]
    assert rows(tmp_path)["label"].tolist() == ["cat", "cat", "dog", None]


def test_a_parquet_manifests_columns_keep_their_types(build, images, tmp_path):
    noon = datetime.datetime(2026, 3, 4, 12)
    carried = {
        "id": pa.array([2**64 - 1, None], pa.uint64()),
        "score": pa.array([0.1, None], pa.float32()),
        "taken": pa.array([noon, None], pa.timestamp("us", "UTC")),
        "days": pa.array([[noon.date()], []]),
        "blob": pa.array([b"\xff", None]),
        "image": pa.array(["x", "y"]),
    }
    pq.write_table(pa.table({"path": ["0.png", "1.png"], **carried}), tmp_path / "in" / "files.parquet")
    build("media", **images | {"manifest": tmp_path / "in" / "files.parquet"})
    table = tensormill.open_dataset(tmp_path / "out").table()
    assert table.column_names == ["path", "id", "score", "taken", "days", "blob", "source_image"]
    assert [column.combine_chunks() for column in table.columns[1:]] == list(carried.values())


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Path ; LABEL ;weight\r\n.\\é\\a.png;cat;0,5\r\n;;\r\n", "utf-8-sig"),
        ("My pictures\n\npath\tlabel\tweight\né/a.png\tcat\t0.5\n", "utf-16"),
        ('path,label,weight\n\n"é\\a.png",cat,0.5', "cp1252"),
        (unicodedata.normalize("NFD", "path,label,weight\né/a.png,cat,0.5\n"), "utf-8"),
    ],
)
def test_a_manifest_as_people_save_it_lists_the_same_items(tmp_path, text, encoding):
    (tmp_path / "é").mkdir()
    made.picture().save(tmp_path / "é" / "a.png")
    (tmp_path / "clean.csv").write_text("path,label,weight\né/a.png,cat,0.5\n", "utf-8")
    (tmp_path / "saved.csv").write_bytes(text.encode(encoding))
    clean, saved = (listed(manifest=tmp_path / name, kind="image", size="8") for name in ("clean.csv", "saved.csv"))
    assert saved == clean and clean[1][0].value == ["é/a.png", "cat", 0.5]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"size": None}, "needs --size"),
        ({"inputs": "."}, "either --manifest"),
        ({"manifest": None}, "either --manifest"),
        ({"manifest": "gone.csv"}, "gone.csv"),
        ({"sample_rate": 8000}, "--sample-rate is for --kind audio"),
    ],
)
def test_settings_that_do_not_go_together_are_refused(images, change, message):
    with pytest.raises(Refused, match=message):
        listed(**images | change)


def test_a_manifest_without_paths_is_refused_with_the_nearest_name(images):
    images["manifest"].write_text("filepath,label\n0.png,cat\n")
    with pytest.raises(Refused, match='no column "path"; did you mean "filepath"'):
        listed(**images)


@pytest.mark.parametrize(("max_seconds", "lengths"), [(None, [18, 28, 38, 48]), (0.35, [18, 28, 33, 33])])
def test_audio_is_ragged_or_padded_beside_its_true_length(build, tmp_path, max_seconds, lengths):
    build("media", **made.audio_settings(tmp_path / "in"), max_seconds=max_seconds)
    expected = [AudioDecoder(max_seconds=max_seconds)(tmp_path / "in" / f"{row}.wav") for row in range(4)]
    assert rows(tmp_path)["length"].tolist() == lengths
    assert all(map(np.array_equal, rows(tmp_path)["features"], expected))
    with np.load(tmp_path / "out" / "data.npz") as npz:
        assert np.array_equal(npz["features"], np.stack(expected) if max_seconds else np.concatenate(expected))


def test_a_rate_that_would_change_the_shape_fails_its_row_and_names_the_cure(build, tmp_path):
    settings = made.audio_settings(tmp_path / "in") | {"features": "stft", "export": "none"}
    (tmp_path / "in" / "0.wav").write_text("not audio")
    (tmp_path / "in" / "2.wav").write_bytes(made.recorded(made.tone(rate=8000), 8000))
    assert build("media", **settings).rows == 2 and "--sample-rate" in reasons(tmp_path)["2.wav"]
    assert build("media", **settings, sample_rate=8000, overwrite=True).rows == 3


@pytest.mark.parametrize("name", ["formats", "photos_large", "photos_small", "audio"])
def test_every_real_file_builds(build, tmp_path, name):
    manifest = needs.shared("media", f"{name}.csv")
    build("media", manifest=manifest, **{"kind": "audio"} if name == "audio" else {"kind": "image", "size": "64"})
    with open(manifest) as lines:
        assert (
            list(zip(rows(tmp_path)["path"], rows(tmp_path)["label"], strict=True))
            == [tuple(row) for row in csv.reader(lines)][1:]
        )


def test_pngsuite_builds_to_the_expected_colours(build, tmp_path):
    summary = build("media", manifest=needs.shared("media", "pngsuite.csv"), kind="image", size="32x32")
    expected, found = np.load(needs.shared("media", "expected", "pngsuite_rgba.npz")), rows(tmp_path)
    equal = 0
    for path, image in zip(found["path"], found["image"], strict=True):
        rgb = expected[path.removeprefix("pngsuite/").removesuffix(".png")][..., :3]
        equal += np.array_equal(image.transpose(1, 2, 0), rgb >> 8 if rgb.dtype == np.uint16 else rgb)
    assert (summary.items.failed, equal) == (0, 115)


def test_every_exif_orientation_builds_upright(build, tmp_path):
    build("media", manifest=needs.shared("media", "exif.csv"), kind="image", size="224x224")
    images = rows(tmp_path)["image"].astype(int)
    assert len(images) == 9 and np.abs(images - images[1]).mean(axis=(1, 2, 3)).max() < 1.5
