import pytest

from fuzz.run import NAMES, fuzz


@pytest.mark.parametrize("name", NAMES)
def test_mutated_input_crashes_no_parser(name):
    assert len(list(fuzz(name, range(50)))) == 50
