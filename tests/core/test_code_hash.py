"""What changes the hash of a function, and what does not."""

import importlib.util
import itertools

import pytest

from tensormill import code_digest

_NUMBERS = itertools.count()
SOURCE = """
import numpy as np
LIMIT = 3
TABLE = np.arange(4)
calls = []
def helper(x):
    return x + 1
def unused(x):
    return x - 1
def load(x, scale=2):
    calls.append(x)
    return helper(x) * scale + LIMIT + TABLE[0]
"""


@pytest.fixture
def digest_of(tmp_path):
    def run(source):
        (path := tmp_path / str(next(_NUMBERS)) / "my.py").parent.mkdir()
        path.write_text(source)
        spec = importlib.util.spec_from_file_location("my", path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return code_digest(module.load)

    return run


@pytest.mark.parametrize(
    ("old", "new"), [("x + 1", "x + 2"), ("LIMIT = 3", "LIMIT = 4"), ("arange(4)", "arange(5)"), ("scale=2", "scale=3")]
)
def test_what_a_function_uses_counts(digest_of, old, new):
    assert digest_of(SOURCE) != digest_of(SOURCE.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new"), [("x - 1", "x - 2"), ("x + 1", "(x+1)  # one more"), ("calls = []", "calls = [1, 2]")]
)
def test_unused_code_comments_and_logs_do_not_count(digest_of, old, new):
    assert digest_of(SOURCE) == digest_of(SOURCE.replace(old, new))
