"""What a build decides to do with each item, seen from the items that it computes."""

import pytest

from made.numbers import Numbers, calls
from scripted import Killed, Script
from tensormill import Refused
from tensormill.dataset.manifest import dataset_store, require_manifest

KEYS = list("abcdefghijkl")


@pytest.fixture
def again(quick, tmp_path):
    """Builds twelve items. Calling it builds again, checks against a fresh build, and gives the computed keys."""
    log = tmp_path / "log"
    quick(Numbers, keys=KEYS, values=list(range(12)))

    def run(items, script=None, **settings):
        settings |= {"keys": list(items), "values": list(items.values())}
        digest = quick(Numbers, script, log=log, **settings).digest
        assert digest == quick(Numbers, out_dir=tmp_path / "fresh" / digest, **settings).digest
        return "".join(calls(log))

    return run


def items(**changes):
    return {key: value for value, key in enumerate(KEYS)} | changes


def test_with_nothing_changed_no_task_runs(again):
    script = Script()
    assert again(items(), script) == "" and script.tasks == []


def test_only_new_and_changed_items_are_computed(again):
    assert again({"z": 5} | items(c=50, y=7)) == "cyz"


def test_items_that_only_moved_are_copied(again):
    assert again(dict(reversed(items().items()))) == ""


def test_parts_that_hold_no_change_stay(again, tmp_path):
    before = require_manifest(dataset_store(tmp_path / "out")).parts
    again(items(z=1))
    assert require_manifest(dataset_store(tmp_path / "out")).parts[: len(before)] == before


def test_a_failure_stands_until_it_is_retried(again):
    assert [again(items(c=-2)), again(items(c=-2)), again(items(c=-2), retry_failed=True)] == ["c", "", "c"]


def test_dropping_over_a_tenth_needs_consent(again):
    fewer = dict(list(items().items())[2:])
    with pytest.raises(Refused, match=r'would drop 2 of the 12 built items.*"a"'):
        again(fewer)
    assert again(fewer, allow_drop=True) == ""


def test_a_changed_setting_needs_consent_once_even_if_the_build_is_killed(again):
    with pytest.raises(Refused, match="--scale was 1 and is 2"):
        again(items(), scale=2)
    with pytest.raises(Killed):
        again(items(), Script(["kill"]), scale=2, overwrite=True)
    assert again(items(), scale=2) == "".join(KEYS)
