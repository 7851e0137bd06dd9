"""Edits to the user's modules are seen wherever those lie, and no process goes on running an old version."""

import importlib
import itertools
import sys
import textwrap

import pytest

import tensormill
from tensormill import Refused, Unfinished
from tensormill.api.building import configure
from tensormill.core.changes.recipe import code_details, differences, recipe_of, stages_of, stale_stages
from tensormill.core.changes.user_code import load_name
from tensormill.core.changes.user_frames import user_place, user_traceback

_NUMBERS = itertools.count()


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes files into a folder that is on `sys.path` for the test, and afterwards forgets what was imported."""
    (tmp_path / "raw").mkdir()
    (tmp_path / "raw/a.txt").write_text("1")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(textwrap.dedent(text).replace("HERE", str(tmp_path)))
        importlib.invalidate_caches()

    yield run
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(getattr(module, "__dict__", {}).get("__file__")):
            del sys.modules[name]


def recipe(pipeline, **settings):
    instance = configure(pipeline, settings)[0]
    attributes = dict(vars(instance))
    instance.check()
    return recipe_of(stages_of(instance, attributes))


def said(old, new):
    return "; ".join(differences(old, new, code_details(old) | code_details(new)))


LAYOUTS = {
    "neighbour": {"my.py": "from helper import K\ndef load(p): return {'v': K}", "helper.py": "K = 2"},
    "late": {"my.py": "def load(p):\n import helper\n return {'v': helper.K}", "helper.py": "K = 2"},
    "through another": {
        "my.py": "from middle import K\ndef load(p): return {'v': K}",
        "middle.py": "from helper import K",
        "helper.py": "K = 2",
    },
    "package": {
        "my.py": "def load(p):\n from pkg.a import K\n return {'v': K}",
        "pkg/__init__.py": "",
        "pkg/a.py": "from .b import K",
        "pkg/b.py": "K = 2",
    },
    "sys.path": {
        "my.py": "import sys\nsys.path.append('HERE/lib')\nimport far\ndef load(p): return {'v': far.K}",
        "lib/far.py": "K = 2",
    },
    "data": {"my.py": "K = int(open('HERE/k.txt').read())\ndef load(p): return {'v': K}", "k.txt": "2"},
    "declared data": {
        "my.py": "import tensormill, pyarrow as pa\nK = int(pa.OSFile(tensormill.depends('HERE/k.txt')).read())\n"
        "def load(p): return {'v': K}",
        "k.txt": "2",
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_edit_is_seen_and_run_by_a_long_lived_driver_and_its_workers(write, build, tmp_path, layout):
    settings = {"inputs": str(tmp_path / "raw"), "function": f"{tmp_path}/my.py:load"}
    for name, text in LAYOUTS[layout].items():
        write(name, text)
    build("files", **settings)
    assert build("files", **settings).items.built == 0
    write(name, text.replace("2", "3"))
    with pytest.raises(Refused, match="--function"):
        build("files", **settings)
    build("files", **settings, overwrite=True)
    assert tensormill.open_dataset(tmp_path / "out")[0] == {"v": 3}


@pytest.mark.parametrize("layout", ["late", "package"])
def test_what_an_imported_function_imports_when_it_runs_counts(write, build, tmp_path, layout):
    for name, text in LAYOUTS[layout].items():
        write(name, text)
    settings = {"inputs": str(tmp_path / "raw"), "function": importlib.import_module("my").load, "overwrite": True}
    build("files", **settings)
    write(name, "K = 3")
    build("files", **settings)
    assert tensormill.open_dataset(tmp_path / "out")[0] == {"v": 3}


def test_a_package_that_was_edited_after_its_import_is_seen_each_time(write):
    write("pkg/__init__.py", "")
    write("pkg/my.py", source := "K = 2\ndef load(p): return K + 1")
    load = importlib.import_module("pkg.my").load
    digests = [tensormill.code_digest(load)]
    for old, new in [("2", "3"), ("1", "4"), ("1", "5")]:
        write("pkg/my.py", source.replace(old, new))
        digests.append(tensormill.code_digest(load))
    assert len(set(digests)) == 4


def test_a_function_is_hashed_as_it_was_imported_since_that_is_what_workers_get(write):
    write("my.py", "def load(p): return 2")
    module = importlib.import_module("my")
    write("my.py", "def load(p): return 3")
    old = tensormill.code_digest(module.load)
    assert tensormill.code_digest(importlib.reload(module).load) != old


@pytest.mark.parametrize("by_name", [True, False])
def test_a_cache_in_a_users_module_lasts_for_one_build(write, build, tmp_path, by_name):
    source = "import functools\n@functools.cache\ndef k(): return open('HERE/k.txt').read()\n"
    write("my.py", source + "def load(p): return {'v': k()}")
    function = f"{tmp_path}/my.py:load" if by_name else importlib.import_module("my").load
    for k in "123":  # of two workers, one gets two of these
        write("k.txt", k)
        build("files", tmp_path / k, inputs=str(tmp_path / "raw"), function=function)
        assert tensormill.open_dataset(tmp_path / k)[0] == {"v": k}


SOURCE = """
SIZE = 64
API_KEY = "one"
class Table:
    def __getitem__(self, i): return i + 1
def load(p):
    return {"v": Table()[SIZE], "w": (lambda: API_KEY)()}
"""
TIDIED = '''
"""About this file."""
SIZE = (64)  # pixels
API_KEY = 'one'

class Table:
    """A table."""
    def __getitem__(self, i):
        """One more."""
        return i+1

def load(p):
    """Load it."""
    return {
        "v": Table()[SIZE],
        "w": (lambda: API_KEY)(),
    }
'''


@pytest.fixture(params=["file", "module", "object"])
def recipe_with(request, write, tmp_path):
    def run(source):
        write("pkg/__init__.py", "")
        write("pkg/my.py", source)
        write(f"{(loose := f'loose{next(_NUMBERS)}')}.py", source)
        functions = {"file": f"{tmp_path}/pkg/my.py:load", "module": "pkg.my:load"}
        return recipe(
            "files", inputs="raw", function=functions.get(request.param) or importlib.import_module(loose).load
        )

    return run


def test_comments_docstrings_and_layout_are_no_change(recipe_with):
    assert recipe_with(SOURCE) == recipe_with(TIDIED)


def test_a_change_is_named(recipe_with):
    old = recipe_with(SOURCE)
    words = said(old, recipe_with(SOURCE.replace("64", "128")))
    assert "variable SIZE" in words
    assert words.endswith("was 64 and is 128)")
    words = said(old, recipe_with(SOURCE.replace("i + 1", "i + 2")))
    assert words.startswith("--function changed (function Table.__getitem__")
    assert "SIZE" not in words


def test_text_that_may_be_a_secret_is_not_recorded(recipe_with):
    assert "'one'" not in str(code_details(recipe_with(SOURCE)))
    assert "variable API_KEY" in said(recipe_with(SOURCE), recipe_with(SOURCE.replace("one", "two")))


STAGED = """
import dataclasses, tensormill
from tensormill import Stage, code_digest
SHIFT = 10
def square(n): return n * n
def shade(n): return n + 1
def shared(n): return n + 5
class Staged(tensormill.Pipeline):
    version = 1
    @dataclasses.dataclass(frozen=True)
    class Settings:
        power: int = 2
        scale: int = 7
    def stages(self):
        return [
            Stage("square", {"code": code_digest(square), "exponent": self.settings.power}, ("square",)),
            Stage("shade", {"code": f"v1-{code_digest(shade)}", "shift": SHIFT}, ("shade",)),
        ]
    def process(self, item):
        n = shared(item.value) * self.settings.scale
        return {"square": square(n) ** self.settings.power, "shade": shade(n) + SHIFT}
"""


@pytest.mark.parametrize(
    ("old", "new", "stale"),
    [
        ("n * n", "n * n * n", {"square"}),
        ("int = 2", "int = 3", {"square"}),
        ("n + 1", "n + 2", {"shade"}),
        ("SHIFT = 10", "SHIFT = 11", {"shade"}),
        ("n + 5", "n + 6", {"square", "shade"}),
        ("int = 7", "int = 8", {"square", "shade"}),
        ("version = 1", "version = 2", {"square", "shade"}),
        ("n + 5", "n + 5  # a comment", set()),
    ],
)
def test_what_no_stage_names_counts_for_every_stage(write, tmp_path, old, new, stale):
    write("my.py", STAGED)
    before = recipe(f"{tmp_path}/my.py:Staged")
    write("my.py", STAGED.replace(old, new))
    assert stale_stages(before, recipe(f"{tmp_path}/my.py:Staged")) == stale


def test_an_error_while_loading_shows_the_users_frames_alone(write, tmp_path):
    write("helper.py", "import json\ndef read():\n    return json.loads('{')")
    write("my.py", "import helper\nLABELS = helper.read()")
    with pytest.raises(Refused, match=r"my\.py, line 2: JSONDecodeError") as raised:
        load_name(f"{tmp_path}/my.py:load", "--function")
    assert str(raised.value).count("  File ") == 2
    assert user_place(raised.value.__cause__) == "helper.py, line 3, in read"


def test_a_missing_module_is_refused_by_name():
    with pytest.raises(Refused, match=r"no_such\.module: no such Python file or module"):
        load_name("no_such.module:load", "--function")


def test_an_error_with_no_frame_of_the_users_shows_the_last_frames():
    with pytest.raises(Refused) as raised:
        load_name("nothing", "--function")
    error = raised.value.with_traceback(raised.value.__traceback__.tb_next)
    assert user_place(error) is None
    assert "in load_name" in user_traceback(error)


def test_a_bug_in_setup_stops_the_build_at_once_with_its_place(write, quick, tmp_path):
    write(
        "my.py",
        """
        import tensormill
        class Mine(tensormill.Pipeline):
            def items(self): return [tensormill.Item("a")]
            def setup(self):
                open("HERE/tries", "a").write("x")
                self.model = lod_model()
        """,
    )
    with pytest.raises(Unfinished, match=r'(?s)NameError.*my\.py", line 7, in setup') as raised:
        quick(f"{tmp_path}/my.py:Mine")
    assert "pipeline_cache" not in str(raised.value)
    assert (tmp_path / "tries").read_text() == "x"
