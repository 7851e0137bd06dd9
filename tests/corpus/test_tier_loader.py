import hashlib
import json
import pickle
import shutil
import struct
from itertools import islice

import pyarrow.parquet as pq
import pytest

import needs
from made import corpus as made
from tensormill import Refused
from tensormill.corpus import MultiTierLoader, ShardSet, StreamLoader, anneal_cfg, stable_cfg
from tensormill.corpus.planes import PLANES


def as_bytes(records):
    return [
        struct.pack("<3q", len(record["chars"]), record["region_id"], record["century_id"])
        + b"".join(record[name].tobytes() for name in PLANES)
        for record in records
    ]


@pytest.mark.parametrize("number", range(11))
def test_draws_match_stoicheias(tmp_path, number):
    golden = json.loads(needs.shared("corpus", "loader_golden.json").read_text())[number]
    s, tree = golden["settings"], needs.shared("corpus", "tree")
    for path in tree.glob("shards/*/*"):
        if (name := path.relative_to(tree).as_posix()) not in s["remove_files"]:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, tmp_path / name)
    shared = s["window"], s["seed"], s["exclude_holdout"]
    cfg = stable_cfg(tmp_path, s["weights"], *shared) if s["phase"] == "stable" else anneal_cfg(tmp_path, *shared)
    cfg.min_clean, cfg.drop_dup_frac = s["min_clean"], s["drop_dup_frac"]
    loader, draws = MultiTierLoader(cfg, s["rank"], s["world_size"]), []
    while len(draws) < s["total"]:
        draws += as_bytes(loader.records(min(s["call_size"], s["total"] - len(draws))))
    assert loader.eligible == golden["eligible"]
    assert hashlib.sha256(b"".join(draws)).hexdigest() == golden["stream_sha256"]


@pytest.mark.parametrize("window", [1, 7, 100])
def test_draws_equal_the_plain_twin_even_when_requests_are_left_or_interleaved(shards, plain, window):
    unbroken = {"id": "x", "text": "α β" + "γ" * 400, "tier": "bronze", "source": ""}
    cfg = stable_cfg(shards([*made.records(), unbroken]), (1, 1, 3), window, seed=5)

    def draws(loader):
        loader.records(9)  # never pulled, so it draws nothing
        left = loader.records(50)
        return as_bytes([*islice(left, 20), *loader.records(300), *islice(left, 5), *loader.records(40)])

    assert draws(MultiTierLoader(cfg, 1, 3)) == draws(plain.Loader(cfg, 1, 3))


@pytest.mark.parametrize("weights", [(1, 1, 0.3), (0.999, 0, 0.001), (0.001, 0, 0.999)])
def test_a_saved_state_resumes_exactly_past_reshuffles(shards, weights):
    records = [record for n, record in enumerate(made.records()) if record["tier"] != "bronze" or n < 6]
    cfg = stable_cfg(shards(records), weights, 64, exclude_holdout=False)
    loader, resumed = MultiTierLoader(cfg), MultiTierLoader(cfg)
    request = loader.records(3000)
    list(islice(request, 2900))
    resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
    assert as_bytes([*resumed.unfinished(), *resumed.records(3000)]) == as_bytes([*request, *loader.records(3000)])


def test_a_state_of_another_rank_or_other_shards_is_refused(shards):
    cfg = stable_cfg(shards(made.records()))
    for other in (MultiTierLoader(cfg, 1, 2), MultiTierLoader(stable_cfg(shards(made.records(seed=1), "b")), 0, 2)):
        with pytest.raises(Refused, match="other shards, settings, rank"):
            other.load_state_dict(MultiTierLoader(cfg, 0, 2).state_dict())


def test_a_pickle_is_small_and_goes_on_where_the_loader_was(shards):
    loader = MultiTierLoader(stable_cfg(shards(made.records(600))))
    list(loader.records(500))
    assert len(pickled := pickle.dumps(loader)) < 2000
    assert as_bytes(pickle.loads(pickled).records(500)) == as_bytes(loader.records(500))


@pytest.mark.parametrize(
    ("settings", "ranks", "message"),
    [
        ({}, (2, 2), "rank must be below world_size"),
        ({}, (-1, 2), "rank must be a whole number"),
        ({}, (40, 50), "no tier has anything to read on rank 40"),
        ({"window": 0}, (), "window_chars"),
        ({"w": (0, 0, -1)}, (), "no tier has a weight"),
        ({"w": (1, float("nan"), 1)}, (), 'the weight of "silver"'),
    ],
)
def test_bad_arguments_are_refused(shards, settings, ranks, message):
    with pytest.raises(Refused, match=message):
        MultiTierLoader(stable_cfg(shards(made.records()), **settings), *ranks)


def test_a_tier_that_a_rank_loses_is_reported(shards, caplog):
    caplog.set_level("WARNING")
    assert list(MultiTierLoader(stable_cfg(shards(made.records())), 9, 10).eligible) == ["silver"]
    assert '"bronze" has no rows left' in caplog.text


@pytest.mark.parametrize("open_loader", [MultiTierLoader, lambda cfg: StreamLoader(cfg, 1)])
def test_a_truncated_plane_is_refused_by_name_even_if_the_shard_was_open(shards, open_loader):
    cfg = stable_cfg(tree := shards(made.records()))
    open_loader(cfg)
    (path := tree / "shards/v1_punct/dia.bin").write_bytes(path.read_bytes()[:-1])
    with pytest.raises(Refused, match=r"v1_punct/dia\.bin: cut short"):
        open_loader(cfg)


@pytest.mark.parametrize("change", [lambda table: table[:-1], lambda table: table.set_column(2, "id", table["tier"])])
def test_a_stale_dedup_index_is_refused_by_name(shards, change):
    path = shards(made.records()) / "shards/v1_punct/index_dedup.parquet"
    pq.write_table(change(pq.read_table(path)), path)
    with pytest.raises(Refused, match=r"index_dedup\.parquet: stale"):
        ShardSet(path.parent)


def test_a_shard_without_its_optional_parts_has_the_defaults(shards):
    folder = shards(made.records()) / "shards/bronze_punct"
    (folder / "punct.bin").unlink()
    (folder / "index_dedup.parquet").unlink()
    index = pq.read_table(folder / "index.parquet").drop_columns(["region_id", "century_id"])
    pq.write_table(index, folder / "index.parquet")
    shard = ShardSet.get(folder)
    assert shard is ShardSet.get(str(folder))
    assert (shard.punct, shard.dup[0], shard.region_id[0], shard.century_id[0]) == (None, 0, 14, 15)
    assert pickle.loads(pickle.dumps(shard)) is shard
    (record,) = MultiTierLoader(stable_cfg(folder.parents[1], (0, 0, 1))).records(1)
    assert b"".join([record["punct"]]) == bytes(len(record["chars"]))
    assert (shard.tier[0], shard.eligible(0.0, 0.7).tolist()) == ("bronze", list(range(1, 10)))
