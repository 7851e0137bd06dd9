import pytest

import tensormill
from tensormill import Refused

HALVES = {"train": 0.5, "test": 0.5}


def groups(splits, column):
    return {name: set(side.column(column).tolist()) for name, side in splits.items()}


@pytest.mark.parametrize("by", ["host", "label", "day", "score", "seen", "raw", "even", "__item__"])
@pytest.mark.filterwarnings("ignore:no group")
@pytest.mark.usefixtures("small_chunks")
def test_each_row_is_on_one_side_with_its_whole_group(dataset, by):
    splits = dataset.split(HALVES, by=by)
    train, test = (set(side.table([by])[by].to_pylist()) for side in splits.values())
    assert not train & test
    assert sorted(n for side in splits.values() for n in side.column("n")) == list(range(180))


def test_the_usual_split_keeps_items_whole_and_never_changes(dataset):
    splits = dataset.split()
    assert {name: len(side) for name, side in splits.items()} == {"train": 162, "validation": 15, "test": 3}
    assert sum(map(len, groups(splits, "__item__").values())) == 60
    assert groups(dataset.split(seed=1), "n") != groups(splits, "n")


def test_adding_items_moves_no_row(assorted, build, dataset, tmp_path):
    build(assorted[0], limit=20)
    before, after = groups(tensormill.open_dataset(tmp_path / "out").split(), "n"), groups(dataset.split(), "n")
    assert before == {name: {n for n in side if n < 60} for name, side in after.items()}


def test_a_side_that_gets_no_group_is_warned_of(dataset):
    with pytest.warns(UserWarning, match='no group of "even" fell to the split'):
        dataset.split(by="even")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"fractions": {"train": 0.8, "test": 0.1}}, "add up to 1"),
        ({"fractions": [0.5, 0.5]}, "names with fractions"),
        ({"by": "image"}, "cannot name groups"),
        ({"by": "hosts"}, 'did you mean "host"'),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(dataset, keywords, message):
    with pytest.raises(Refused, match=message):
        dataset.split(**keywords)
