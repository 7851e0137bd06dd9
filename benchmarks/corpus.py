"""Encoding, the loaders and dup_frac beside their plain versions, and the memory of a large build."""

import json
import time
from collections import Counter, deque
from functools import partial
from types import SimpleNamespace

import numpy as np

from benchmarks import corpus_plain as plain
from benchmarks.measure import ROOT, Figure, at_least, at_most, best_s, footprint, tensormill
from tensormill import corpus
from tensormill.corpus.alphabet import load_alphabet
from tensormill.corpus.duplicates import duplicate_shares
from tensormill.corpus.encoder import MIN_SHARE, encode_groups
from tensormill.dataset.manifest import dataset_store
from tensormill.dataset.stored import StoredDataset

REAL = ROOT.parent / "shared" / "corpus" / "corpus.jsonl"
TIERS = ("pristine", "repaired", "repaired", "bronze")
ODYSSEY_LETTERS = 418_237


def run(folder, scale):
    """On real Greek if it lies beside the checkout, and else on made-up text of the same shape."""
    source = REAL if REAL.exists() else write_corpus(folder / "small.jsonl", 2_400_000)
    records = [json.loads(line) for line in source.read_bytes().splitlines()]
    texts = [record["text"] for record in records]
    yield encoding(texts)

    build(source, folder / "corpus")
    yield loading("MultiTierLoader on the corpus", corpus.stable_cfg(folder / "corpus"), int(50_000 * scale), 4)
    (folder / "longest.txt").write_text(max(texts, key=len), encoding="utf-8")
    build(folder / "longest.txt", folder / "longest")
    one_record = corpus.anneal_cfg(folder / "longest", exclude_holdout=False)
    yield loading("MultiTierLoader on the Odyssey", one_record, int(10_000 * scale), 25)
    yield streaming(corpus.stable_cfg(folder / "corpus"), max(1, int(100 * scale)))
    yield duplicates_beside_a_set(folder / "corpus", folder)

    built = build(write_corpus(folder / "large.jsonl", int(30e6 * scale)), folder / "large")
    yield footprint(f"build of {30 * scale:g} M letters", built, folder / "large")
    stored = StoredDataset(dataset_store(folder / "large"))
    rate = stored.sequence("chars").total("chars") / 1e6 / best_s(partial(dup_frac, stored, folder), 1)
    yield at_least(f"dup_frac of {30 * scale:g} M letters, one core", rate, 3, unit=" M letters/s")


def growth(folder, scale):
    built = build(write_corpus(folder / "huge.jsonl", int(300e6 * scale)), folder / "huge")
    yield footprint(f"build of {300 * scale:g} M letters", built, folder / "huge")
    yield at_most("its largest process", built.peak_mb, 1500, unit=" MB")
    started = time.perf_counter()
    corpus.StreamLoader(corpus.stable_cfg(folder / "huge"), 64).batch(10**9)
    yield Figure(
        "StreamLoader's first batch, with the search for the holdout", f"{time.perf_counter() - started:.1f} s"
    )


def build(source, out_dir):
    return tensormill("build", "corpus", "--input", source, "--out-dir", out_dir, "--workers", 2)


def write_corpus(path, letters):
    """Made-up words, in records of real lengths: one is an epic, and a tenth repeat an earlier one in part."""
    rng = np.random.default_rng(0)
    signs = np.array(list(plain.LETTERS * 3 + "άὰῆῷἐὁἄὕίόέῖ"))
    ends = rng.choice(["", ",", ".", "·"], 50_000, p=[0.85, 0.08, 0.05, 0.02])
    words = np.array(["".join(rng.choice(signs, rng.integers(1, 10))) + end for end in ends], object)  # 5 on average
    earlier, count, number = deque(maxlen=1000), min(ODYSSEY_LETTERS, letters // 4) // 5, 0
    with open(path, "w", encoding="utf-8") as file:
        while letters > 0:
            chosen = rng.integers(len(words), size=count)
            if number % 10 == 9:
                chosen = np.concatenate([earlier[rng.integers(len(earlier))][:200], chosen[:10]])
            earlier.append(chosen)
            tier, text = TIERS[number % len(TIERS)], " ".join(words[chosen].tolist())
            file.write(f'{{"id": "made/{number}", "tier": "{tier}", "source": "made", "text": "{text}"}}\n')
            letters, number, count = letters - 5 * len(chosen), number + 1, 1 + int(rng.lognormal(3.3, 1.4))
    return path


def encoding(texts):
    """As the pipeline does it: planes end to end, and each record's counters."""
    greek, counters = load_alphabet("greek"), Counter()
    assert_alike(corpus.encode_many(texts), (plain.encode(text, counters) for text in texts))
    assert counters["conflicts"] == sum(g.conflicts[g.kept].sum() for g in encode_groups(texts, greek, MIN_SHARE))
    megabytes = sum(len(text.encode()) for text in texts) / 1e6
    ours = megabytes / best_s(lambda: list(encode_groups(texts, greek, MIN_SHARE)), 7)
    apart = megabytes / best_s(lambda: corpus.encode_many(texts), 7)
    theirs = megabytes / best_s(lambda: [plain.encode(text, counters) for text in texts])
    how = f"{ours:.0f} against {theirs:.1f} MB/s; {apart:.0f} when cut into a dict a record"
    return at_least("encoding", ours / theirs, 15, how)


def loading(what, cfg, count, target):
    def rate(loader, repeats):
        calls = max(1, count // 256)
        return 256 * calls / best_s(lambda: [deque(loader.records(256), 0) for _ in range(calls)], repeats)

    assert_alike(corpus.MultiTierLoader(cfg).records(3000), plain.Loader(cfg).records(3000))
    ours, theirs = rate(corpus.MultiTierLoader(cfg), 7), rate(plain.Loader(cfg), 3)
    return at_least(what, ours / theirs, target, f"{ours:,.0f} against {theirs:,.0f} records/s")


def streaming(cfg, steps):
    loader = corpus.StreamLoader(cfg, 64, steps=steps)
    seconds = best_s(lambda: [loader.batch(step) for step in range(steps)])
    filled = float(np.mean([(batch["seg_id"] > 0).mean() for batch in loader]))
    rate = steps * 64 * cfg.window_chars * filled / seconds / 1e6
    return at_least("StreamLoader's positions filled", 100 * filled, 99, f"{rate:.0f} M letters/s", "%")


def duplicates_beside_a_set(out_dir, scratch):
    stored = StoredDataset(dataset_store(out_dir))
    chars = stored.read(0, len(stored), ["chars"]).arrays["chars"]
    started = time.perf_counter()
    covered = plain.covered_letters([record.tobytes() for record in chars])
    theirs = len(chars.values) / 1e6 / (time.perf_counter() - started)
    assert np.array_equal(dup_frac(stored, scratch), (covered / chars.lengths).astype(np.float32))
    ours = len(chars.values) / 1e6 / best_s(partial(dup_frac, stored, scratch))
    return at_least("dup_frac of the corpus, one core", ours, 3, f"a set does {theirs:.1f}", " M letters/s")


def dup_frac(stored, scratch):
    """The whole stage, its files included, with every task in this process."""
    work = SimpleNamespace(scratch=scratch, map=lambda name, function, arguments: map(function, arguments))
    return np.concatenate([piece["dup_frac"] for piece in duplicate_shares(stored, work)])


def assert_alike(ours, theirs):
    for one, other in zip(ours, theirs, strict=True):
        assert (one is None) == (other is None)
        assert all(np.array_equal(one[name], other[name]) for name in other or ())
