import hashlib
import json

import numpy as np
import pyarrow.parquet as pq
import pytest

import needs
import tensormill
from commands import cli
from made import corpus as made
from tensormill.corpus import MultiTierLoader, StreamLoader, decode, encode, stable_cfg
from tensormill.corpus.planes import PLANES
from tensormill.corpus.shards import Shard
from tensormill.dataset.manifest import dataset_store
from tensormill.dataset.status import failures


def index_of(out, shard):
    return pq.read_table(out / "shards" / shard / "index_dedup.parquet").to_pydict()


def text_of(shard, row):
    span = slice(shard.offset[row], shard.offset[row] + shard.length[row])
    return decode({name: plane[span] for name, plane in shard.planes.items()}, shard.alphabet)


@pytest.mark.parametrize("workers", [1, 2])
def test_the_real_corpus_matches_its_goldens(tmp_path, build, workers):
    golden, out = json.loads(needs.shared("corpus", "corpus_golden.json").read_text()), tmp_path / "out"
    source = needs.shared("corpus", "corpus.jsonl")
    if workers == 1:
        cli("build", "corpus", "--input", source, "--out-dir", out, "--export", "planes", "--workers", 1)
    else:
        build("corpus", input=source, export="planes")

    hashes = {name: hashlib.sha256((out / f"shards/all/{name}.bin").read_bytes()).hexdigest() for name in PLANES}
    assert hashes == golden["plane_sha256"]
    stats = json.loads((out / "stats.json").read_text())
    assert len(shared := stats.keys() & golden.keys()) == 9
    assert {name: stats[name] for name in shared} == {name: golden[name] for name in shared}
    assert [item["key"] for item in failures(dataset_store(out), "skipped")] == golden["dropped_ids"]
    index = index_of(out, "all")
    covered = np.array([golden["dedup_covered_letters"].get(name, 0) for name in index["id"]])
    assert index["dup_frac"] == (covered / index["length"]).astype(np.float32).tolist()

    theirs = pq.read_table(needs.shared("corpus", "tree/shards/v1_punct/index_dedup.parquet"))
    ours = pq.read_table(out / "shards/all/index_dedup.parquet")
    assert ours.schema.equals(theirs.schema)
    same = ours.take([index["id"].index(name) for name in theirs["id"].to_pylist()])
    assert same.drop_columns(["offset", "dup_frac"]).equals(theirs.drop_columns(["offset", "dup_frac"]))


def test_the_raw_files_build(tmp_path, build):
    summary = build("corpus", input=needs.shared("corpus", "raw"))
    assert (summary.items.built, summary.items.skipped, summary.items.failed) == (5, 1, 0)
    shard = Shard(tmp_path / "out/shards/v1_punct")
    texts = {name: text_of(shard, row) for row, name in enumerate(shard.ids.to_pylist())}
    assert "ἄριστα μόνον παρεσκευάσασθαι τοῖς Συρακοσίοις." in texts["ISic000827.xml"]
    assert "τῶν δύο ὁδῶν. Ἡ μὲν οὖν" in texts["tlg1311.tlg001.1st1K-grc1.xml"]


def test_the_usual_export_orders_tiers_and_finds_duplicates_across_them(tmp_path, build):
    build("corpus", **made.settings(tmp_path))
    out, records = tmp_path / "out", made.records()
    main, bronze = index_of(out, "v1_punct"), index_of(out, "bronze_punct")
    assert main["id"] == [record["id"] for record in records[0::3] + records[1::3]]
    assert main["clean"] == [1.0] * 10 + [0.75] * 10
    assert (main["region_id"][9:11], main["century_id"][9:11]) == ([14, 2], [15, 3])
    assert (bronze["id"][-1], bronze["dup_frac"]) == ("copy", [0.0] * 10 + [1.0])
    assert text_of(Shard(out / "shards/v1_punct"), 10) == decode(encode(records[1]["text"]))
    assert sorted(path.name for path in (out / "shards/bronze_punct").iterdir()) == sorted(
        [*(f"{name}.bin" for name in PLANES), "index.parquet", "index_dedup.parquet"]
    )
    skipped = {item["key"]: item["reason"] for item in failures(dataset_store(out), "skipped")}
    assert skipped == {"latin": "nongreek", "blank": "empty"}
    assert MultiTierLoader(stable_cfg(out, exclude_holdout=False)).eligible == {"gold": 10, "silver": 10, "bronze": 10}
    assert decode(tensormill.open_dataset(out)[2]) == decode(encode(records[2]["text"]))


def test_a_new_first_line_builds_one_record_and_redoes_dup_frac(tmp_path, build):
    records = made.records()
    build("corpus", input=made.write_jsonl(tmp_path / "a.jsonl", records))
    made.write_jsonl(tmp_path / "a.jsonl", [records[3] | {"id": "first"}, *records])
    summary = build("corpus", input=tmp_path / "a.jsonl")
    assert (summary.items.built, summary.items.reused) == (1, 30)
    assert index_of(tmp_path / "out", "v1_punct")["dup_frac"][:3] == [0.0, 0.0, 1.0]
    assert summary.digest == build("corpus", tmp_path / "fresh", input=tmp_path / "a.jsonl").digest


def test_stats_count_failures_and_what_kept_records_lost(tmp_path, build):
    lines = [{"text": "\u0313ϝᾱ, 1 β\u0301\u0300\u00ad.", "tier": "iphi"}, {"text": "ϝ abc α"}, "not an object"]
    summary = build("corpus", input=made.write_jsonl(tmp_path / "a.jsonl", lines))
    assert (summary.items.failed, index_of(tmp_path / "out", "other_punct")["tier"]) == (1, ["iphi"])
    assert json.loads((tmp_path / "out/stats.json").read_text()) == {
        "records_in": 3,
        "records_kept": 1,
        "records_dropped_nongreek": 1,
        "records_dropped_empty": 0,
        "records_failed": 1,
        "letters": 2,
        "words": 2,
        "sentences": 1,
        "mark_conflicts": 1,
        "orphan_marks": 1,
        "stripped": {"0": 1, "3": 2, "4": 1, "5": 1, "7": 1},
        "archaic": {"ϝ": 1},
        "other_marks": {"U+0304": 1},
    }


def test_a_corpus_with_nothing_kept_exports_empty_shards(tmp_path, build):
    build("corpus", input=made.write_jsonl(tmp_path / "a.jsonl", [{"text": "verbum"}]))
    with pytest.raises(tensormill.Refused, match="no tier has anything to read"):
        StreamLoader(stable_cfg(tmp_path / "out"), 1)


def test_a_latin_corpus_builds_and_its_shards_know_their_alphabet(tmp_path, build):
    source = made.write_jsonl(tmp_path / "a.jsonl", [{"text": "Arma vi[rum]que canō, Troiæ."}, {"text": "a λόγος"}])
    build("corpus", input=source, alphabet="latin", mend="brackets")
    assert text_of(Shard(tmp_path / "out/shards/v1_punct"), 0) == "Arma virumque canō, Troiae."
    assert failures(dataset_store(tmp_path / "out"), "skipped")[0]["reason"] == "nonlatin"
    with pytest.raises(tensormill.Refused, match="--alphabet was 'latin'"):
        build("corpus", input=source, mend="brackets")
