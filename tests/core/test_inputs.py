import glob
import os

import pytest

from tensormill.core.changes.input_files import find_files

NAMES = ["a.bin", "b.txt", ".c.bin", "x/a.bin", "x/y/[1].bin", "x/y/.z/a.bin", "x/y.bin/d", "w/y/a.bin"]


@pytest.fixture
def tree(tmp_path):
    for name in NAMES:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "linked").symlink_to("w")
    return tmp_path


@pytest.mark.parametrize("pattern", ["*", "**", "**/*.bin", "*/y/*", "**/y/**/a.bin", ".*", "**/.z/*", "[wx]/?.bin"])
def test_patterns_match_the_files_that_glob_does(tree, pattern):
    expected = {key for key in glob.glob(pattern, root_dir=tree, recursive=True) if os.path.isfile(tree / key)}
    assert find_files(f"{tree}/{pattern}", "--inputs") == [(key, tree / key) for key in sorted(expected)]


def test_a_link_to_a_folder_further_up_repeats_no_file(tree):
    before = find_files(str(tree), "--inputs")
    (tree / "x/up").symlink_to("..")
    (tree / "x/y/up").symlink_to("..")
    assert find_files(str(tree), "--inputs") == before
