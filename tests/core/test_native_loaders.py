"""A tokenizer or a model that a library opens from native code counts as a file that the user's code opened."""

import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from tokenizers import Tokenizer

from tensormill import Refused, open_dataset

TOKENIZER = """{"version": "1.0", "truncation": null, "padding": null, "added_tokens": [], "normalizer": null,
"pre_tokenizer": null, "post_processor": null, "decoder": null,
"model": {"type": "WordLevel", "vocab": {"?": 0, "rose": %d}, "unk_token": "?"}}"""
MODEL = '<ir_version: 8, opset_import: ["": 17]> tiny () => (int64 n) { n = Constant<value = int64 {%d}>() }'
LOADS = {
    "tokenizers": 'int(tokenizers.Tokenizer.from_file("model").compile().encode("rose").ids[0])',
    "onnxruntime": 'int(onnxruntime.InferenceSession("model").run(None, {})[0])',
}
PLACES = {
    "import": "N = {}\ndef f(row): return dict(n=N)",
    "setup": "class f:\n def __init__(self): self.n = {}\n def __call__(self, row): return dict(n=self.n)",
    "call": "def f(row): return dict(n={})",
}


def save(library, number):
    if library == "tokenizers":
        Path("model").write_text(Tokenizer.from_str(TOKENIZER % number).to_str())
    else:
        onnx.save(onnx.parser.parse_model(MODEL % number), "model")


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("library", LOADS)
def test_a_replaced_file_is_a_change(quick, tmp_path, monkeypatch, library, place):
    monkeypatch.chdir(tmp_path)
    Path("a.csv").write_text("text\nrose\n")

    def build(edit, **settings):
        Path("my.py").write_text(f"import {library}\n{PLACES[place].format(LOADS[library])}\n# {edit}\n")
        quick("map", rows="a.csv", function="my.py:f", **settings)
        return open_dataset("out")[0]["n"]

    save(library, 1)
    assert build(1) == build(2) == 1
    save(library, 1000)
    with pytest.raises(Refused, match="model"):
        build(3)
    assert build(4, overwrite=True) == 1000


def test_a_library_that_is_imported_later_is_seen_too(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("tokenizers", 1)
    program = (
        "import sys; from tensormill.core.changes.opened_files import recording\n"
        "with recording(print):\n"
        " assert 'tokenizers' not in sys.modules\n"
        f" import tokenizers; {LOADS['tokenizers']}"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["model"]
