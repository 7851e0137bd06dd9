import re
import subprocess
import sys

from needs import ROOT
from released import surface
from tensormill import moved


def test_the_public_names_and_flags_only_grow_and_each_addition_is_recorded():
    current, recorded = surface.current(), surface.recorded()
    assert recorded - current == set(), "these were released, and must keep working"
    assert current - recorded == set(), "if these are meant to be public for ever, run tests/released/surface.py"


def test_the_manual_describes_every_public_name_and_flag():
    pages = [page for page in ROOT.glob("docs/*.md") if page.name != "api.md"]  # That one is made from the names.
    words = set(re.findall(r"--[\w-]+|\w+", " ".join(page.read_text() for page in pages)))
    names = {line for line in surface.names() if "(" not in line and line.rpartition(".")[2] not in words}
    spelled = {word.replace("--no-", "--") for word in words}
    flags = {line for line in surface.flags() if line.split()[-1].replace("--no-", "--") not in spelled}
    assert sorted(names | flags) == []


def test_the_api_reference_has_every_public_name():
    headings = re.findall(r"^##+ `?(?:tensormill\.)?(\w+)", (ROOT / "docs/api.md").read_text(), re.MULTILINE)
    paths = (line.rpartition(".") for line in surface.names() if "(" not in line)
    names = {name for module, _, name in paths if module in surface.MODULES}
    assert names - set(headings) == set(), "run make docs"


def test_the_toolkit_loads_nothing_heavy_until_a_name_is_used():
    code = "import sys, tensormill.toolkit, tensormill.tables; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"numpy", "pyarrow", "dask", "zarr", "h5py", "PIL"}.isdisjoint(loaded)


def test_no_new_module_takes_the_name_of_one_that_has_moved():
    package = ROOT / "pipelines/tensormill"
    assert [old for old in moved._MOVES if (package / f"{old.replace('.', '/')}.py").exists()] == []
