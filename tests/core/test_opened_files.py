"""Which of the files that code opens are reported."""

import contextlib
import importlib
import os
import py_compile
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tensormill
from tensormill.core.changes.opened_files import paused, recording, start_run, was_written
from tensormill.toolkit import user_code


@pytest.fixture
def seen(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    start_run(set())
    Path("a.txt").write_text("1")
    return []


def test_a_file_is_reported_as_it_was_given_before_it_is_opened(seen):
    def note(path):
        seen.append(path)
        Path(path).write_text(Path("a.txt").read_text())

    with recording(note):
        assert Path("missing.txt").read_text() == "1"
    Path("a.txt").read_text()
    assert seen == ["missing.txt"]


def test_libraries_and_threads_are_recorded(seen):
    np.save("b.npy", 1)
    with recording(seen.append), ThreadPoolExecutor(1) as pool:
        np.load("b.npy")
        pool.submit(Path("a.txt").read_text).result()
    assert seen == ["b.npy", "a.txt"]


def test_system_files_folders_and_the_codes_own_output_are_left_out(seen):
    with recording(seen.append):
        for path in ("/proc/self/status", "/etc/passwd", np.__file__, os.__file__, tensormill.__file__):
            with contextlib.suppress(OSError):
                Path(path).read_bytes()
        os.close(os.open(".", os.O_RDONLY))
        Path("made.tmp").write_text("2")
        Path("made.tmp").rename("made.txt")
        Path("made.txt").read_text()
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).read_text()
        with paused():
            Path("a.txt").read_text()
        assert seen == []
        start_run(set())
        Path("made.txt").read_text()
    assert seen == ["made.txt"]


def test_a_built_in_pipeline_is_recorded_only_inside_user_code(seen):
    Path("b.txt").touch()
    with recording(seen.append, only_user_code=True):
        Path("b.txt").read_text()
        with user_code():
            Path("a.txt").read_text()
        Path("b.txt").read_text()
    assert seen == ["a.txt"]


def test_a_known_file_is_not_reported_but_writing_it_is_noted(seen, tmp_path):
    own = tmp_path / "own.txt"
    own.touch()
    with recording(seen.append, known={str(own)}):
        own.read_text()
        Path("a.txt").read_text()
        assert not was_written(str(own))
        own.write_text("changed")
    assert seen == ["a.txt"] and was_written(str(own))


def test_depends_reports_a_file_or_the_files_below_a_folder(seen):
    Path("model/deep").mkdir(parents=True)
    Path("model/deep/weights").touch()
    with recording(seen.append):
        assert tensormill.depends(Path("model")) == Path("model")
        assert tensormill.depends("missing.h5") == "missing.h5"
    assert seen == ["model/deep/weights", "missing.h5"]


def test_a_module_imported_by_a_computed_name_is_reported_by_its_source(seen, tmp_path, monkeypatch):
    Path("plugin_a.py").write_text("K = 2")
    py_compile.compile("plugin_a.py")
    monkeypatch.syspath_prepend(tmp_path)
    with recording(seen.append):
        importlib.import_module("plugin_a")
    del sys.modules["plugin_a"]
    assert set(seen) == {str(tmp_path / "plugin_a.py")}
