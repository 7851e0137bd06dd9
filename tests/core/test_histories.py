"""Whatever happened before, a finished build equals a fresh one, and every kept version still reads whole.

For a longer run: HISTORIES=1000 pytest tests/core/test_histories.py
"""

import importlib.metadata
import itertools
import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

import tensormill
from scripted import Killed, Script, ScriptedExecutor, scripted_build
from tensormill import Refused, Unfinished
from tensormill.api.versioning import clean, restore
from tensormill.dataset.manifest import dataset_store, read_manifest
from tensormill.dataset.status import failures
from tensormill.dataset.verify import verify
from tensormill.dataset.versions import kept_versions, set_tag
from tensormill_cluster.execution.executor import CRASH

PIPELINE = """
import dataclasses, json
from pathlib import Path
import numpy as np
import tensormill

@dataclasses.dataclass(frozen=True)
class Settings:
    home: str = tensormill.setting(kind="selection")
    scale: int = 1

class Mixed(tensormill.Pipeline):
    Settings = Settings

    def items(self):
        return [tensormill.Item(path.name, files=[path]) for path in sorted(Path(self.settings.home).glob("*.in"))]

    def setup(self):
        self.shared = Path(self.settings.home, "vocabulary.cfg").read_text()

    def process(self, item):
        value = json.loads(item.files[0].read_text())
        if value == "raise":
            raise ValueError("a bad input")
        try:
            label = item.files[0].with_suffix(".label").read_text()
        except FileNotFoundError:
            label = None
        row = {"value": value, "label": label, "shared": self.shared, "x": np.arange(OFFSET + self.settings.scale)}
        return None if value == "skip" else row

OFFSET = %d
"""
NAMES = st.sampled_from([f"item{number}" for number in range(7)])
VALUES = st.sampled_from([1, 2, 2**60, 0.5, None, "text", "raise", "skip"])
EVENTS = st.lists(st.sampled_from([None, "lost", "lost receipt", "twice", "kill", "rival"]), max_size=3)


def contents(out, **options):
    dataset = tensormill.open_dataset(out, **options)
    rows = [{name: np.asarray(value).tolist() for name, value in row.items()} for row in dataset]
    return json.dumps([{name: str(field) for name, field in dataset.schema.items()}, rows])


class Histories(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.home = Path(tempfile.mkdtemp())
        self.out = self.new_out()
        self.clock = itertools.count(1_000_000_000)
        self.scale, self.versions = 1, {}  # what each version read as, and its npz

    def new_out(self):
        return self.home / "out"

    def teardown(self):
        shutil.rmtree(self.home)

    def write(self, name, text):
        (self.home / name).write_text(text)
        os.utime(self.home / name, (next(self.clock),) * 2)

    def run(self, out, script=None, **options):
        pipeline = f"{self.home}/mixed.py:Mixed"
        return scripted_build(pipeline, out, script, home=str(self.home), scale=self.scale, export=["npz"], **options)

    def npz(self, out):
        return dataset_store(out).at("..").read("data.npz")

    @initialize(values=st.lists(VALUES, min_size=3, max_size=6))
    def start(self, values):
        self.write("vocabulary.cfg", "a")
        self.write("mixed.py", PIPELINE % 0)
        for number, value in enumerate(values):
            self.write(f"item{number}.in", json.dumps(value))
        self.build([], 0, None, 0, False)

    @rule(name=NAMES, value=VALUES)
    def edit_input(self, name, value):
        self.write(f"{name}.in", json.dumps(value))

    @rule(name=NAMES)
    def remove_input(self, name):
        if len(list(self.home.glob("*.in"))) > 1:
            (self.home / f"{name}.in").unlink(missing_ok=True)

    @rule(name=NAMES, label=st.sampled_from(["cat", "dog", None]))
    def edit_companion(self, name, label):
        self.write(f"{name}.label", label) if label else (self.home / f"{name}.label").unlink(missing_ok=True)

    @rule(what=st.sampled_from(["shared file", "setting", "code"]), to=st.integers(1, 2))
    def edit_recipe(self, what, to):
        if what == "setting":
            self.scale = to
        else:
            self.write(*(("mixed.py", PIPELINE % to) if what == "code" else ("vocabulary.cfg", "ab"[:to])))

    @rule(
        events=EVENTS,
        limit=st.sampled_from([0, 0, 2, 4]),
        crash=st.none() | st.integers(0, 5),
        seed=st.integers(0, 3),
        force=st.sampled_from([False, False, False, True]),
    )
    def build(self, events, limit, crash, seed, force):
        options = {"limit": limit, "allow_drop": True, "force": force}

        def rival():
            dataset_store(self.out).delete("lock.json")  # as when this driver has stood still for a minute
            self.check_against_fresh(self.run(self.out, overwrite=True, **options), limit)

        try:
            for overwrite in (False, True):
                befalls = [rival if event == "rival" else event for event in events]
                try:
                    summary = self.run(
                        self.out, Script(befalls, {crash: [CRASH]}, seed=seed), overwrite=overwrite, **options
                    )
                    break
                except Refused as refusal:
                    assert not overwrite and "other settings or code" in str(refusal)
        except Killed:
            return self.check_versions()
        except Unfinished as stop:
            assert "another build took this folder over" in str(stop)
            summary = read_manifest(dataset_store(self.out))
        self.check_against_fresh(summary, limit)
        return self.check_finished()

    def check_against_fresh(self, summary, limit):
        shutil.rmtree(fresh := self.home / "fresh", ignore_errors=True)
        expected = self.run(fresh, limit=limit)
        assert (summary.digest, summary.rows, summary.mixed) == (expected.digest, expected.rows, False)
        assert contents(self.out) == contents(fresh) and self.npz(self.out) == self.npz(fresh)
        lost = [[(one["key"], one["kind"]) for one in failures(dataset_store(out))] for out in (self.out, fresh)]
        assert lost[0] == lost[1]
        self.versions.setdefault(summary.version, (contents(fresh), self.npz(fresh)))

    @precondition(lambda self: self.versions)
    @rule(pick=st.integers(0, 5), tag=st.booleans())
    def restore_or_tag(self, pick, tag):
        kept = kept_versions(dataset_store(self.out))
        number = kept[pick % len(kept)].manifest.version
        if tag:
            set_tag(dataset_store(self.out), f"v{number}", number)
            return
        summary = restore(
            self.out, number, executors=lambda workload: ScriptedExecutor(workload, Script()), log_level="error"
        )
        assert (contents(self.out), self.npz(self.out)) == self.versions.setdefault(
            summary.version, self.versions[number]
        )
        self.check_finished()

    @precondition(lambda self: self.versions and not dataset_store(self.out).stat("journal.json"))
    @rule()
    def clean_up(self):
        before = read_manifest(dataset_store(self.out)).version
        self.versions.setdefault(clean(self.out)["version"], self.versions[before])
        self.check_finished()

    def check_finished(self):
        store = dataset_store(self.out)
        assert verify(store) == []
        self.check_live_files(store)
        self.check_versions()

    def check_live_files(self, store):
        assert store.names("rows") == sorted(f"{part.name}.parquet" for part in read_manifest(store).parts if part.rows)

    def check_versions(self):
        for manifest, _ in kept_versions(dataset_store(self.out)) if self.versions else ():
            assert contents(self.out, version=manifest.version) == self.versions[manifest.version][0]


@pytest.fixture(autouse=True)
def no_installed_pipelines(monkeypatch):
    """Searching all installed packages for entry points would take most of this test's time."""
    monkeypatch.setattr(importlib.metadata, "entry_points", lambda group: importlib.metadata.EntryPoints())


TestHistories = Histories.TestCase
TestHistories.settings = settings(
    max_examples=int(os.environ.get("HISTORIES", 15)),
    stateful_step_count=14,
    phases=[Phase.generate],
    report_multiple_bugs=False,
)
