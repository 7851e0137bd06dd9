import pytest

from tensormill.dataset.ledger import FAILED
from tensormill.dataset.manifest import dataset_store
from tensormill.dataset.status import failures

PARAMETERS = """\
name;min;max;domain;role_Net;weight_Net
x;1;2;in;feature;0
y;-1;1;in;feature;0
sum;0;0;out;target;1
product;0;0;out;target;3
"""


@pytest.fixture
def simulate(build, tmp_path):
    """Build a sweep of x and y into sum and product, with `more` lines in its parameter file."""

    def run(*generators, more="", text=PARAMETERS, **settings):
        (tmp_path / "parameters.csv").write_text(text + more)
        return build("simulate", parameters=tmp_path / "parameters.csv", generators=generators, **settings)

    return run


@pytest.fixture
def failed(tmp_path):
    """The failed samples of the sweep in `tmp_path`, by number."""
    return lambda: {int(item["key"]): item for item in failures(dataset_store(tmp_path / "out"), FAILED)}
