import os
import signal
import time

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest

from tensormill import Batch, Item, Refused, Skip, Unfinished, open_dataset
from tensormill.api.building import export
from tensormill.simulate import generator, running
from tensormill.simulate.pipeline import Simulate

CHAIN = """
from pathlib import Path
from tensormill.simulate import generator

def count(name):
    with open(Path(__file__).with_name("calls"), "a") as calls:
        calls.write(name)

@generator("last", depends=["out"])
def last(sample):
    count("L")
    return -sample["sum"]

@generator("out", depends="in")
def out(sample):
    count("O")
    return {"product": sample["x"] * sample["y"], "sum": sample["x"] + sample["y"]}

@generator("noise")
def noise(sample):
    count("N")
    return sample.rng.normal()
"""


@pytest.fixture
def plain():
    return generator("out", "in")(lambda sample: [sample["x"] + sample["y"], sample["x"] * sample["y"]])


@pytest.fixture
def chain(simulate, tmp_path):
    """Build from a generators file, and return how often each of its generators ran."""

    def run(source=CHAIN, **settings):
        (tmp_path / "chain.py").write_text(source)
        (tmp_path / "calls").write_text("")
        simulate(tmp_path / "chain.py", more="z;0;0;last;ignore;0\nn;0;0;noise;ignore;0\n", **settings)
        return {letter: (tmp_path / "calls").read_text().count(letter) for letter in "OLN"}

    return run


def columns(tmp_path, name="out"):
    return open_dataset(tmp_path / name)[:]


def test_101_samples_on_two_workers_give_101_real_rows_in_each_table(simulate, plain, tmp_path):
    assert simulate(plain, num_samples=101).rows == 101
    inputs, outputs = (pq.read_table(tmp_path / "out" / f"{name}.parquet") for name in ("in", "out"))
    assert outputs.schema.names == ["sample_idx", "sum", "product"]
    assert [str(kind) for kind in outputs.schema.types] == ["int64", "double", "double"]
    assert inputs["sample_idx"].to_pylist() == outputs["sample_idx"].to_pylist() == list(range(101))
    x, y = inputs["x"].to_numpy(), inputs["y"].to_numpy()
    assert len(set(x)) == 101
    np.testing.assert_array_equal(outputs["product"], x * y)


def test_two_seeds_differ_in_the_design_and_in_each_samples_own_draws(chain, tmp_path):
    for seed in (1, 2):
        chain(num_samples=20, seed=seed, out_dir=tmp_path / str(seed))
    for name in ("x", "n"):
        assert len({*columns(tmp_path, "1")[name], *columns(tmp_path, "2")[name]}) == 40


@pytest.mark.parametrize("design", ["uniform", "sobol"])
def test_1000_samples_grown_to_2000_equal_a_fresh_2000(chain, tmp_path, design):
    chain(num_samples=1000, design=design)
    assert chain(num_samples=2000, design=design) == {"O": 1000, "L": 1000, "N": 1000}
    chain(num_samples=2000, design=design, out_dir=tmp_path / "fresh")
    for name in ("in", "last", "noise"):
        assert (tmp_path / f"out/{name}.parquet").read_bytes() == (tmp_path / f"fresh/{name}.parquet").read_bytes()


def test_a_latin_hypercube_is_not_extended_and_says_why(simulate, plain):
    simulate(plain, num_samples=10, design="lhs")
    with pytest.raises(Refused, match=r"Latin hypercube cannot be extended, since .* was 10 and is 20"):
        simulate(plain, num_samples=20, design="lhs")


def test_editing_a_generator_recomputes_only_it_and_what_depends_on_it(chain, tmp_path):
    chain(num_samples=30)
    assert chain(CHAIN.replace("def out(sample):", "def out(sample):  # a remark"), num_samples=30)["O"] == 0
    edited = CHAIN.replace('sample["x"] + sample["y"]', 'sample["x"] - sample["y"]')
    with pytest.raises(Refused, match="code of generator out changed"):
        chain(edited, num_samples=30)
    assert chain(edited, num_samples=30, overwrite=True) == {"O": 30, "L": 30, "N": 0}
    edited = edited.replace("return -", "return 2 * ")
    assert chain(edited, num_samples=30, overwrite=True) == {"O": 0, "L": 30, "N": 0}
    chain(edited, num_samples=30, out_dir=tmp_path / "fresh")
    np.testing.assert_equal(columns(tmp_path), columns(tmp_path, "fresh"))


def test_changed_bounds_are_refused_but_a_changed_role_costs_no_sample(simulate, plain, tmp_path):
    simulate(plain, num_samples=5)
    text = (tmp_path / "parameters.csv").read_text()
    assert simulate(plain, text=text.replace("1;in;feature", "1;in;ignore"), num_samples=5).items.built == 0
    assert open_dataset(tmp_path / "out").names("feature") == ["x"]
    with pytest.raises(Refused, match="a parameter of the design changed"):
        simulate(plain, text=text.replace("1;2", "1;3"), num_samples=5)


def test_a_bad_result_fails_its_sample_with_its_inputs_and_leaves_every_table(simulate, failed, tmp_path):
    @generator("out", "in")
    def out(sample):
        if sample.index == 10:
            raise Skip("not wanted")
        wrong = [[np.nan, 1], [1, -np.inf], [1, 2, 3], 1.0, None, [1j, 2], {"sum": 1}, ["1", "2"]]
        wrong.append(np.ma.array([1, 2], mask=[0, 1]))
        return wrong[sample.index] if sample.index < 9 else [1 / (sample.index - 9), 0.1]

    summary = simulate(out, num_samples=13)
    assert (summary.items.failed, summary.items.skipped) == (10, 1)
    reasons = ['"sum" is NaN', '"product" is infinite', "3 values for 2", "1 values for 2", "None", "1j", "product"]
    for number, reason in enumerate([*reasons, "not real numbers", "NaN", "ZeroDivisionError"]):
        assert reason in failed()[number]["reason"]
    x, y = np.random.default_rng(0).random((10, 2))[9]
    assert failed()[9]["note"] == {"generator": "out", "inputs": {"x": 1 + x, "y": -1 + 2 * y}}
    for name in ("in", "out"):
        assert pq.read_table(tmp_path / "out" / f"{name}.parquet")["sample_idx"].to_pylist() == [11, 12]


def test_a_sample_that_hangs_or_crashes_its_worker_fails_alone_with_its_inputs(simulate, failed):
    @generator("out", "in")
    def out(sample):
        if sample.index == 6:
            time.sleep(1000)
        if sample.index == 9:
            os.kill(os.getpid(), signal.SIGSEGV)
        return [1, 2]

    assert simulate(out, num_samples=12, item_timeout=3).rows == 10
    assert "timed out" in failed()[6]["reason"] and "SIGSEGV" in failed()[9]["reason"]
    assert all(list(item["note"]["inputs"]) == ["x", "y"] for item in failed().values())


def test_a_mistake_in_every_sample_stops_the_build_and_names_the_cure(simulate):
    with pytest.raises(Unfinished, match='did you mean "x"'):
        simulate(generator("out", "in")(lambda sample: [sample["X"], 1]), num_samples=500)


def test_a_batch_that_turns_out_slow_is_cut_short(plain, simulate, tmp_path, monkeypatch):
    simulate(plain, num_samples=1)
    pipeline = Simulate(parameters=tmp_path / "parameters.csv", generators=plain, num_samples=50)
    pipeline.check()
    pipeline.setup()
    monkeypatch.setattr(running, "_LONGEST_S", -1)
    result = pipeline.process_batch(
        Batch([Item(str(n)) for n in range(7, 50)], frozenset(stage.name for stage in pipeline.stages()))
    )
    assert (result.done, result.values["sample_idx"].tolist()) == (1, [7])


def test_a_batch_generator_equals_a_per_sample_one_and_its_error_costs_one_sample(simulate, failed, tmp_path):
    @generator("out", "in", per="batch")
    def together(samples):
        assert 150 not in samples.index
        return {"sum": samples.array("in").sum(axis=1), "product": [rng.random() for rng in samples.rngs]}

    @generator("out", "in")
    def alone(sample):
        assert sample.index != 150
        return sample.array().sum(), sample.rng.random()

    digest = simulate(alone, num_samples=400, out_dir=tmp_path / "alone").digest
    assert simulate(together, num_samples=400).digest == digest
    assert list(failed()) == [150]


def test_a_batch_size_is_reached_however_slow_each_call_is(simulate, tmp_path):
    @generator("out", "in", per="batch", batch_size=10)
    def out(samples):
        time.sleep(0.25)
        return np.full((len(samples.index), 2), len(samples.index))

    simulate(out, num_samples=40)
    assert columns(tmp_path)["sum"].max() == 10


def test_a_transposed_batch_never_passes(simulate):
    transposed = generator("out", "in", per="batch")(lambda samples: [samples["x"], samples["y"]])
    assert simulate(transposed, num_samples=40).rows == 0


def test_a_whole_dataset_generator_sees_every_survivor_and_feeds_later_ones(simulate, failed, tmp_path):
    first = generator("out", "in")(lambda sample: [sample["x"], 1 / (sample.index - 2)])
    after = generator("last", ["rank", "in"])(lambda sample: sample["r"] + sample["y"])

    @generator("rank", "out", per="dataset")
    def rank(samples):
        return np.where(samples.index == 4, np.nan, samples["sum"].argsort().argsort())

    for count in (20, 30):
        simulate(first, rank, after, more="r;0;0;rank;ignore;0\nz;0;0;last;ignore;0\n", num_samples=count)
        found, x = columns(tmp_path), np.delete(np.random.default_rng(0).random((count, 2))[:, 0], 2)
        assert list(failed()) == [2, 4] and failed()[4]["note"]["generator"] == "rank"
        np.testing.assert_array_equal(found["r"], np.delete(x.argsort().argsort(), 3))
        np.testing.assert_array_equal(found["z"], found["r"] + found["y"])
    assert pq.read_table(tmp_path / "out/in.parquet")["sample_idx"].to_pylist() == found["sample_idx"].tolist()


def test_a_failing_whole_dataset_generator_stops_the_build_and_costs_no_sample(simulate, plain, tmp_path):
    more = {"more": "r;0;0;rank;ignore;0\n", "num_samples": 9}
    with pytest.raises(Unfinished, match=r"returned \[3\] for \[9 samples"):
        simulate(plain, generator("rank", "out", per="dataset")(lambda samples: [1, 2, 3]), **more)
    assert simulate(plain, generator("rank", "out", per="dataset")(lambda samples: samples["sum"]), **more).rows == 9
    with pytest.raises(Refused, match="code of generator rank changed"):
        simulate(plain, generator("rank", "out", per="dataset")(lambda samples: -samples["sum"]), **more)


def test_a_split_keeps_the_grid_rows_of_a_draw_together(simulate, tmp_path):
    simulate(text="name;min;max;domain;steps\nfocus;0;3;in;4\nsize;1;2;in;\n", num_samples=200)
    train, test = open_dataset(tmp_path / "out").split({"train": 0.5, "test": 0.5}).values()
    assert train[:]["focus"].tolist() == [0, 1, 2, 3] * (len(train) // 4)
    assert len(test) and not set(train[:]["size"]) & set(test[:]["size"])


def test_a_pure_grid_needs_no_count(simulate):
    assert simulate(text="name;min;max;domain;steps\na;0;3;in;4\nb;1;2;in;3\n").rows == 12


def test_npz_and_hdf5_hold_each_dataset_as_a_matrix(simulate, plain, client, tmp_path):
    simulate(plain, num_samples=20, export="npz")
    export(tmp_path / "out", "hdf5,parquet", client)
    found = columns(tmp_path)
    with np.load(tmp_path / "out/data.npz") as npz, h5py.File(tmp_path / "out/data.h5") as hdf5:
        assert npz["out_columns"].tolist() == hdf5["out_columns"].asstr()[:].tolist() == ["sum", "product"]
        for file in (npz, hdf5):
            np.testing.assert_array_equal(file["sample_idx"], range(20))
            np.testing.assert_array_equal(file["out"], np.stack([found["sum"], found["product"]], axis=1))
    assert pq.read_table(tmp_path / "out/in.parquet").num_rows == 20


def test_overwrite_leaves_a_users_own_parquet_file_alone(simulate, plain, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/mine.parquet").write_text("mine")
    simulate(plain, num_samples=3, overwrite=True)
    assert (tmp_path / "out/mine.parquet").read_text() == "mine"


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ([("in", "out"), ("out", "in")], "cycle: (in -> out -> in|out -> in -> out)"),
        ([("out", "inn")], 'depends on "inn", which is no domain .* did you mean "in"'),
        ([("outs", "in")], 'makes "outs", which is no domain'),
        ([("out", "in"), ("out", "in")], 'two generators make "out"'),
        ([], 'line 4: the dataset "out" has no bounds to sample, and no generator'),
    ],
)
def test_a_graph_that_cannot_run_is_refused(simulate, declared, message):
    with pytest.raises(Refused, match=message):
        simulate(*(generator(*pair)(lambda sample: 0) for pair in declared), num_samples=3)


def test_a_random_sweep_needs_a_count_and_a_generator_one_argument(simulate, plain):
    with pytest.raises(Refused, match="--num-samples is required"):
        simulate(plain)
    with pytest.raises(Refused, match="must take one argument"):
        simulate(generator("out", "in")(lambda x, y: 0), num_samples=3)
