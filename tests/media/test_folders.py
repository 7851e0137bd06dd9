"""Folders as labels and splits."""

import re

import pytest

import tensormill
from made import media as made
from tensormill import Refused
from tensormill.media.folders import layout_warning


def settings_for(tmp_path, *paths):
    for path in paths:
        (tmp_path / "in" / path).parent.mkdir(parents=True, exist_ok=True)
        made.picture().save(tmp_path / "in" / path)
    return {"inputs": str(tmp_path / "in"), "kind": "image", "size": "4", "export": "none"}


@pytest.mark.parametrize(
    ("folders", "advice"),
    [
        ("train/cat train/dog val/cat val/dog", "split/label"),
        ("Training/cat Testing/dog", "split/label"),
        ("seg_train/sea seg_test/sea seg_pred", "split/label"),
        ("train2017/a val2017/b unlabeled2017/c", "split/label"),
        ("train/cat train/dog extra", "split/label"),
        ("TrainSet/a/x TestSet/b/y", "split/label"),
        ("fold1/cat fold1/dog fold2/cat fold2/dog", "split/label"),
        ("train/cat train/dog", "split/label"),
        ("train/cat", "split/label"),
        ("cat/train cat/test dog/train dog/test", "label/split"),
        ("pets/train/cat pets/valid/dog", "_/split/label"),
        ("train/images/cat dev/images/dog", "split/_/label"),
        ("pets/cat pets/dog", "_/label"),
        ("train test", "split"),
        ("cat dog", None),
        ("car train", None),
        ("bullet_train test_tube cat dog train_station bus", None),
        ("car/red bus/blue train/green", None),
        ("cat/images dog/images", None),
        ("cat/tom cat/felix dog/rex", None),
        ("cat", None),
        ("", None),
    ],
)
def test_a_layout_whose_first_folder_may_be_no_label_gets_the_setting_that_fits(folders, advice):
    warning = layout_warning([folder.split("/") for folder in folders.split()])
    assert (warning and re.search(r"--folders (\S+)", warning)[1]) == advice


def test_split_folders_warn_and_then_give_two_columns_with_the_setting(quick, tmp_path, caplog):
    settings = settings_for(tmp_path, "test/1.png", "train/cat/1.png", "train/dog/1.png", "val/dog/1.png")
    quick("media", **settings)
    assert caplog.text.count("--folders split/label") == 1
    assert tensormill.open_dataset(tmp_path / "out").info["classes"] == ["test", "train", "val"]
    caplog.clear()
    quick("media", folders="split/label", **settings)
    dataset = tensormill.open_dataset(tmp_path / "out")
    cells = [(row["split"], row["label"]) for row in dataset]
    assert cells == [("test", None), ("train", "cat"), ("train", "dog"), ("val", "dog")] and not caplog.text
    assert dataset.where(dataset.column("split") == "val").info["classes"] == ["cat", "dog"]


@pytest.mark.parametrize("folders", ["class", "label/label", "split/_/label", ""])
def test_levels_that_cannot_be_meant_are_refused(quick, tmp_path, folders):
    with pytest.raises(Refused, match="--folders"):
        quick("media", folders=folders, **settings_for(tmp_path, "train/cat/1.png"))


def test_a_manifest_gives_classes_and_takes_no_folders(quick, tmp_path):
    settings = made.settings(tmp_path / "in")
    with pytest.raises(Refused, match="is for --inputs"):
        quick("media", folders="label", **settings)
    quick("media", export="none", **settings)
    assert tensormill.open_dataset(tmp_path / "out").info["classes"] == ["cat", "dog"]
