"""The files that a user's code opens are its inputs too."""

import errno
import itertools
import os
import shutil
from pathlib import Path

import pytest

import tensormill
from scripted import Script
from tensormill import Refused, Unfinished

LABELS = """
from pathlib import Path
def load(p):
    try:
        return {"text": p.read_text(), "label": (p.parents[1] / "labels" / f"{p.stem}.json").read_text()}
    except FileNotFoundError:
        return {"text": p.read_text(), "label": None}
"""
MODEL = """
import functools
@functools.cache
def model():
    return open("model.bin").read()
def load(p):
    with open("calls.log", "a") as log:
        log.write(p.name)
    return {"label": model()}
"""


@pytest.fixture
def project(quick, tmp_path, monkeypatch):
    """Builds five files in the current folder, and gives the number that were computed and their labels."""
    for folder in ("raw", "labels"):
        (tmp_path / "project" / folder).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    edits = itertools.count()
    for name in "abcde":
        write(f"raw/{name}.txt", name)

    def build(source, script=None, **settings):
        Path("my.py").write_text(f"{source}# {next(edits)}\n")  # A comment is no change, and gives a fresh module.
        summary = quick("files", script, Path("out"), inputs="raw", function="my.py:load", **settings)
        return summary.items.built, tensormill.open_dataset("out").column("label").tolist()

    return build


def write(path, text):
    """Give it a later mtime than it had, however coarse the clock."""
    before = os.stat(path).st_mtime_ns if os.path.exists(path) else 0
    Path(path).write_text(text)
    os.utime(path, ns=(max(before + 1_000_000_000, os.stat(path).st_mtime_ns),) * 2)


def test_a_label_file_is_its_items_input_even_while_it_is_missing(project):
    write("labels/a.json", "cat")
    assert project(LABELS) == (5, ["cat", None, None, None, None])
    write("labels/a.json", "cat")
    assert project(LABELS)[0] == 0
    write("labels/a.json", "dog")
    write("labels/c.json", "owl")
    assert project(LABELS) == (2, ["dog", None, "owl", None, None])
    os.remove("labels/a.json")
    assert project(LABELS) == (1, [None, None, "owl", None, None])


def test_a_model_that_is_loaded_on_first_use_counts_for_all_items(project):
    write("model.bin", "one")
    assert project(MODEL) == (5, ["one"] * 5)
    write("model.bin", "one")
    assert project(MODEL)[0] == 0
    write("model.bin", "two")
    with pytest.raises(Refused, match=r"the file model\.bin, which the code opens, changed"):
        project(MODEL)
    assert project(MODEL, overwrite=True) == (5, ["two"] * 5)
    assert project(MODEL)[0] == 0


@pytest.mark.parametrize(
    "source", [LABELS, MODEL, MODEL.replace('"model.bin"', '__import__("os").path.abspath("model.bin")')]
)
def test_a_copied_project_is_up_to_date_and_follows_its_own_files(project, tmp_path, monkeypatch, source):
    for name in ("model.bin", "labels/a.json"):
        write(name, "one")
    project(source)
    monkeypatch.chdir(shutil.copytree(tmp_path / "project", tmp_path / "copy"))
    assert project(source)[0] == 0
    for name in ("model.bin", "labels/a.json"):
        write(name, "two")
    assert project(source, overwrite=True)[1][0] == "two"


def test_a_file_among_an_items_values_is_the_input_of_every_item_that_names_it(quick, tmp_path):
    class Named(tensormill.Pipeline):
        def items(self):
            return [tensormill.Item(str(n), {"path": str(tmp_path / "xy"[n % 2])}) for n in range(6)]

        def setup(self):
            self.cache = {}

        def process(self, item):
            if (path := item.value["path"]) not in self.cache:
                self.cache[path] = Path(path).read_text()
            return {"text": self.cache[path]}

    for name in "xy":
        write(tmp_path / name, name)
    quick(Named)
    write(tmp_path / "x", "z")
    assert quick(Named).items.built == 3
    assert tensormill.open_dataset(tmp_path / "out").column("text").tolist() == list("zyzyzy")


def test_an_items_own_version_stands_for_the_file_that_it_was_listed_from(quick, tmp_path):
    class Lines(tensormill.Pipeline):
        def items(self):
            return [tensormill.Item(f"n{n}", n, version=line) for n, line in enumerate(path.read_text().split())]

        def process(self, item):
            return {"line": path.read_text().split()[item.value]}

    write(path := tmp_path / "lines.txt", "a b c")
    quick(Lines)
    write(path, "a x c d")
    assert quick(Lines).items.built == 2


def test_depends_names_what_python_does_not_see_being_opened(project):
    source = 'import pyarrow as pa, tensormill\ndef load(p):\n    return {"label": pa.OSFile(%s).read().decode()}\n'
    write("model.bin", "one")
    for code, settings in (
        (source % 'tensormill.depends("model.bin")', {}),
        (source % '"model.bin"', {"depends": ["model.bin"]}),
    ):
        project(code, overwrite=True, **settings)
        write("model.bin", text := Path("model.bin").read_text() + "!")
        with pytest.raises(Refused, match=r"model\.bin"):
            project(code, **settings)
        assert project(code, overwrite=True, **settings) == (5, [text] * 5)


def test_an_input_that_changed_while_it_was_read_is_done_again(project):
    source = """
import os, subprocess
def load(p):
    if p.stem == "c" and not os.path.exists("once"):
        subprocess.run(["sh", "-c", 'touch once; printf "" > "$0"', p])
        text = p.read_text()
        subprocess.run(["sh", "-c", 'printf c > "$0"; touch -d tomorrow "$0"', p])
        return {"label": text}
    return {"label": p.read_text()}
"""
    assert project(source, script := Script()) == (5, ["a", "b", "", "d", "e"])
    assert 'changed while they were read (the first is "c.txt")' in script.notices[-1]
    assert project(source) == (1, list("abcde"))


@pytest.mark.parametrize("code", [errno.ESTALE, errno.EIO, errno.ESHUTDOWN, errno.ETIMEDOUT])
def test_a_folder_that_is_away_stops_the_build_and_drops_nothing(project, monkeypatch, code):
    os.symlink("../labels", "raw/more")
    write("labels/f.txt", "f")
    assert project(LABELS)[0] == 6
    real = os.stat

    def stat(path, **options):
        if str(path).endswith("raw/more"):
            raise OSError(code, os.strerror(code))
        return real(path, **options)

    monkeypatch.setattr(os, "stat", stat)
    with pytest.raises(Unfinished, match=os.strerror(code)):
        project(LABELS, allow_drop=True)
