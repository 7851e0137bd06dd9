"""The examples in the manual of release c86af0d still run. `c86af0d/docs` holds their code, and is never edited."""

from pathlib import Path

import pytest

import test_docs

RELEASED = sorted(Path(__file__).parent.glob("c86af0d/docs/*.md"))


def blocks(page):
    return test_docs.BLOCK.findall(page.read_text())


def runs_with_todays_manual(page):
    """Whether a page of today's manual starts with the same blocks, so that `test_docs.py` runs them."""
    released = blocks(page)
    return any(blocks(current)[: len(released)] == released for current in test_docs.PAGES)


def test_every_released_page_is_kept_with_its_examples():
    assert len(RELEASED) == 11
    assert all(map(blocks, RELEASED))


@pytest.mark.parametrize("page", [page for page in RELEASED if not runs_with_todays_manual(page)], ids=lambda p: p.name)
def test_a_released_page_that_has_since_changed_still_runs(page, tmp_path):
    test_docs.test_a_pages_examples_run_in_order(page, tmp_path)
