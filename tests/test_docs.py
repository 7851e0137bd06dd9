"""The manual's examples and the notebooks run, each in an empty folder."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from needs import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
RUNNER = """
import json, subprocess, sys
from pathlib import Path

def run(blocks):
    for language, code in blocks:
        if code.startswith("# file: "):
            Path(code.split()[2]).write_text(code.partition("\\n")[2])
        elif language == "sh":
            subprocess.run(["bash", "-ec", code], check=True)
        else:
            exec(code, globals())

run(json.loads(sys.argv[1]))
"""


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page, tmp_path):
    command = [sys.executable, "-c", RUNNER, json.dumps(BLOCK.findall(page.read_text()))]
    ran = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PATH": PATH}, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_is_stored_without_outputs_and_runs(path, tmp_path, monkeypatch):
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    monkeypatch.setenv("PATH", PATH)
    NotebookClient(notebook, timeout=400, startup_timeout=200, resources={"metadata": {"path": tmp_path}}).execute()
    assert notebook.cells[-1].cell_type == "markdown" or notebook.cells[-1].execution_count
