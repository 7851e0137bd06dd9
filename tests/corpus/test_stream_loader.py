import json
import pickle
import random
import subprocess
import sys
from collections import Counter
from itertools import islice

import numpy as np
import pytest

import needs
from made import corpus as made
from tensormill import Refused
from tensormill.corpus import StreamLoader, anneal_cfg, decode, stable_cfg
from tensormill.corpus.loading import holdout
from tensormill.corpus.shards import Shard

EPIC = {"id": "epic", "text": made.text(random.Random(9), 3000), "tier": "pristine", "source": "made"}


@pytest.fixture
def tree(shards):
    return shards([*made.records(300), EPIC])


def letters_of(loader, steps):
    """(tier, index row, place in the record) of each letter, in the order drawn."""
    spans = (span for step in steps for row in loader.spans(step) for span in row)
    return [(s.tier, s.index_row, place) for s in spans for place in range(s.start, s.start + s.length)]


def as_lists(batches):
    return [{name: array.tolist() for name, array in batch.items()} for batch in batches]


def segments_of(batch):
    for chars, seg_id in zip(batch["chars"], batch["seg_id"], strict=True):
        yield from (chars[seg_id == segment].tobytes() for segment in range(1, seg_id.max() + 1))


def runs_of(texts):
    return {text[start : start + 32] for text in texts for start in range(max(1, len(text) - 31))}


def test_rows_hold_their_spans_and_then_padding(tree):
    loader, shard = StreamLoader(anneal_cfg(tree), 6), Shard.get(tree / "shards/v1_punct")
    batch, padding = loader.batch(2), {"chars": 26, "boundary": 3, "dia": 48, "cap": 0, "punct": 6}
    padding |= {"region_id": 14, "century_id": 15, "seg_id": 0}
    for row, spans in enumerate(loader.spans(2)):
        expected = {name: [] for name in padding}
        for segment, (_, record, start, length) in enumerate(spans, start=1):
            for name, plane in shard.planes.items():
                expected[name] += plane[shard.offset[record] + start :][:length].tolist()
            for name, value in {"region_id": record % 14, "century_id": record % 15, "seg_id": segment}.items():
                expected[name] += [value] * length
        assert expected["boundary"][-1] > 0
        assert decode({name: array[row] for name, array in batch.items()}).startswith(decode(expected))
        for name, values in expected.items():
            assert batch[name][row].tolist() == values + [padding[name]] * (4096 - len(values))


@pytest.mark.parametrize("window", [9, 200, 1000, 4096])
def test_an_epoch_draws_every_letter_once_and_fills_99_percent_of_each_row(shards, window):
    tree = shards([*made.records(30), EPIC])
    loader, shard = StreamLoader(anneal_cfg(tree, window, exclude_holdout=False), 4), Shard(tree / "shards/v1_punct")
    everything = [
        ("gold", row, place) for row in shard.eligible(0, 1, "pristine", False) for place in range(shard.length[row])
    ]
    steps = range(2 * len(everything) // (3 * window) + 1)
    drawn = letters_of(loader, steps)
    first, second = drawn[: len(everything)], drawn[len(everything) :][: len(everything)]
    assert sorted(first) == sorted(second) == everything
    assert first != second
    assert min((loader.batch(step)["seg_id"] > 0).mean(axis=1).min() for step in steps[:20]) >= 0.99


def test_a_run_saved_at_world_size_4_goes_on_at_2_and_8_with_no_letter_repeated_or_lost(tree):
    cfg = stable_cfg(tree, window=400)
    ranks = [StreamLoader(cfg, 8, rank, 4) for rank in range(4)]
    whole = StreamLoader(cfg, 8)
    for loader in ranks:
        list(islice(loader, 3))
    assert len({json.dumps(loader.state_dict()) for loader in ranks}) == 1
    before = [letter for loader in ranks for letter in letters_of(loader, range(3))]
    for world_size in (2, 8):
        later = [StreamLoader(cfg, 8, rank, world_size) for rank in range(world_size)]
        for loader in later:
            loader.load_state_dict(json.loads(json.dumps(ranks[0].state_dict())))
        drawn = before + [letter for loader in later for letter in letters_of(loader, range(loader.step, 7))]
        assert sorted(drawn) == sorted(set(letters_of(whole, range(7))))
        for step, batches in zip(range(3, 7), zip(*later, strict=True), strict=False):
            joined = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
            assert as_lists([joined]) == as_lists([whole.batch(step)])


@pytest.mark.parametrize("weights", [(0.999, 0, 0.001), (0.001, 0, 0.999)])
def test_it_resumes_exactly_past_reshuffles_with_a_tiny_tier(shards, weights):
    tiny = [{"id": word, "text": word, "tier": "bronze", "source": ""} for word in ("λόγος", "θεός", "ἦν")]
    cfg = stable_cfg(shards([*made.records(9)[::3], *tiny]), weights, 32, exclude_holdout=False)
    loader, resumed = StreamLoader(cfg, 50, steps=40), StreamLoader(cfg, 50, steps=40)
    list(islice(loader, 19))
    resumed.load_state_dict(loader.state_dict())
    assert len(resumed) == 21
    assert as_lists(resumed) == as_lists(loader)
    assert [drawn["letter_share"] for drawn in loader.mix().values()] == pytest.approx([weights[0], weights[2]])


def test_any_step_is_reached_without_those_before_it(tree):
    loader = StreamLoader(stable_cfg(tree), 2)
    loader.load_state_dict(loader.state_dict(step=10**18))
    assert as_lists([loader[0]]) == as_lists([loader.batch(10**18)])
    assert loader.mix()["bronze"]["letter_share"] == pytest.approx(0.3 / 2.3)


@pytest.mark.parametrize("unit", ["letter", "record"])
def test_weights_are_by_letters_or_by_records(tree, unit):
    mix = StreamLoader(stable_cfg(tree, (2, 1, 1)), 8, weights_by=f"{unit}s").mix(0, 1000)
    assert [drawn[f"{unit}_share"] for drawn in mix.values()] == pytest.approx([0.5, 0.25, 0.25], abs=0.002)


def test_the_mix_reports_what_was_really_drawn(tree):
    loader = StreamLoader(stable_cfg(tree, window=1000), 8)
    drawn, mix = letters_of(loader, range(2, 12)), loader.mix(2, 12)
    assert {tier: one["letters"] for tier, one in mix.items()} == Counter(tier for tier, _, _ in drawn)
    assert {tier: one["records"] for tier, one in mix.items()} == Counter(tier for tier, _, at in drawn if at == 0)


def test_the_anneal_carries_gold_on_and_may_be_decided_late(tree):
    stable, anneal = stable_cfg(tree, window=200), anneal_cfg(tree, 200)
    first, both = StreamLoader(stable, 8), StreamLoader(stable, 8, anneal=anneal, anneal_at=5)
    both.load_state_dict(first.state_dict(step=5))
    assert letters_of(both, range(5)) == letters_of(first, range(5))
    assert {tier for tier, _, _ in letters_of(both, range(5, 10))} == {"gold"}
    assert max(Counter(letters_of(both, range(10))).values()) == 1
    gold = [letter for letter in letters_of(first, range(5)) if letter[0] == "gold"]
    assert letters_of(StreamLoader(anneal, 8), range(5))[:500] != gold[:500]
    with pytest.raises(Refused, match="this state was saved with other"):
        both.load_state_dict(first.state_dict(step=6))


def test_the_holdout_stays_put_when_records_are_added(shards):
    def held(records, name):
        return {one["id"] for one in StreamLoader(stable_cfg(shards(records, name)), 1, holdout=0.1).held_out()}

    assert 15 < len(before := held(made.records(300)[7:], "a")) < 45
    assert before == held(made.records(300), "b") - {f"made/{n}" for n in range(7)}


def test_held_out_text_is_cut_from_every_record_that_repeats_it(shards, monkeypatch):
    monkeypatch.setattr(holdout, "_WINDOW_LETTERS", 1000)
    records = made.records(60, words=(2, 30))
    quotes = (f"{one['text']} {made.text(random.Random(100 + n), 20)}" for n, one in enumerate(records))
    quoting = EPIC | {"id": "quotes", "text": " ".join(quotes)}
    copies = [record | {"id": f"copy of {record['id']}", "tier": "bronze"} for record in records]
    tree = shards([*records, quoting, *copies])
    loader = StreamLoader(stable_cfg(tree), 4, holdout=0.1)
    held = runs_of(one["chars"].tobytes() for one in loader.held_out())
    assert min(drawn["epochs"] for drawn in loader.mix(0, 12).values()) > 1
    trained = [text for step in range(12) for text in segments_of(loader.batch(step))]
    assert len(held) > 200
    assert not held & runs_of(trained)
    length = Shard.get(tree / "shards/v1_punct").length[40]
    assert (
        0.8 < len({at for tier, row, at in letters_of(loader, range(12)) if (tier, row) == ("gold", 40)}) / length < 1
    )


def test_the_real_holdout_does_not_leak():
    loader = StreamLoader(stable_cfg(needs.shared("corpus", "tree")), 8, holdout=0.05)
    assert min(drawn["epochs"] for drawn in loader.mix(0, 10).values()) > 1
    trained = runs_of(text for step in range(10) for text in segments_of(loader.batch(step)))
    assert not trained & runs_of(one["chars"].tobytes() for one in loader.held_out())


def test_a_cached_holdout_is_not_searched_for_again(tree, tmp_path, monkeypatch):
    first = StreamLoader(stable_cfg(tree), 2, holdout=0.1, cache=tmp_path / "cache")
    monkeypatch.delattr(holdout, "_with_overlaps")
    assert StreamLoader(stable_cfg(tree), 2, holdout=0.1, cache=tmp_path / "cache").spans(3) == first.spans(3)


def test_a_pickle_is_small(tree):
    loader = StreamLoader(stable_cfg(tree), 2)
    assert len(pickled := pickle.dumps(loader)) < 3000
    assert pickle.loads(pickled).spans(5) == loader.spans(5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rank": 2, "world_size": 2}, "rank must be below"),
        ({"world_size": 3}, "multiple of world_size"),
        ({"weights_by": "words"}, '"letters" or "records"'),
        ({"holdout": 200}, "share of records"),
        ({"anneal_at": 5}, "go together"),
    ],
)
def test_bad_arguments_are_refused(shards, arguments, message):
    with pytest.raises(Refused, match=message):
        StreamLoader(stable_cfg(shards(made.records())), 8, **arguments)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # forking beside the threads of other tests' cluster
@pytest.mark.parametrize(("workers", "context"), [(0, None), (2, "fork"), (2, "spawn")])
def test_a_torch_dataloader_yields_each_step_once_and_in_order(tree, workers, context):
    data = needs.module("torch").utils.data
    loader = StreamLoader(stable_cfg(tree, window=256), 4, 1, 2, steps=9)
    loader.load_state_dict(loader.state_dict(step=2))
    batches = data.DataLoader(loader, batch_size=None, num_workers=workers, multiprocessing_context=context)
    assert as_lists(batches) == as_lists(map(loader.batch, range(2, 9)))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_workers_take_turns_inside_an_iterable_dataset_unless_each_is_a_rank(tree):
    data, cfg = needs.module("torch").utils.data, stable_cfg(tree, window=256)
    loader = StreamLoader(cfg, 4, steps=5)

    def fetched(batches):
        dataset = type("Batches", (data.IterableDataset,), {"__iter__": lambda _: iter(batches())})()
        fetching = data.DataLoader(dataset, batch_size=None, num_workers=2, multiprocessing_context="fork")
        return [row for batch in fetching for row in batch["chars"].tolist()]

    expected = [row for step in range(5) for row in loader.batch(step)["chars"].tolist()]
    assert fetched(lambda: loader) == expected
    assert fetched(lambda: StreamLoader(cfg, 4, data.get_worker_info().id, 2, steps=5)) == expected


def test_loading_imports_neither_torch_nor_dask(tree):
    code = "import sys; from tensormill.corpus import *; next(iter(StreamLoader(stable_cfg(sys.argv[1]), 1)))"
    code += "; sys.exit(bool({'torch', 'dask'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code, tree]).returncode == 0
