"""The encoder, the loader and dup_frac as one would first write them. Nothing here uses tensormill."""

import unicodedata
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

PLANES = ("chars", "boundary", "dia", "cap", "punct")
LETTERS = "αβγδεζηθικλμνξοπρστυφχψω"
VARIANTS = dict(zip("ςϲϹϐϑϴϕϰϱϖ", "σσΣβθΘφκρπ", strict=True))
ARCHAIC = "ͰͱͲͳϘϙϚϛϜϝϞϟϠϡϷϸϺϻ"
VALUES = {
    "accent": {"\u0301": 1, "\u0300": 2, "\u0342": 3, "\u0302": 3},
    "breathing": {"\u0313": 1, "\u0314": 2},
    "iota": {"\u0345": 1},
    "diaeresis": {"\u0308": 1},
    "punct": {",": 1, "\u00b7": 2, ":": 3, ".": 4, ";": 5, "?": 5, "!": 5},
}
IGNORED, LETTER, OLD, MARK, OTHER_MARK, SPACE, END, LATIN, DIGIT, SEPARATOR = range(10)
BREAKS = np.array([0, 0, 1, 0, 0, 1, 2, 1, 1, 1], np.uint8)
DIGITS = {"accent": 12, "breathing": 4, "iota": 2, "diaeresis": 1}


def class_of(c):
    category = unicodedata.category(c)[0]
    fits = {
        LETTER: c in LETTERS + LETTERS.upper(),
        OLD: c in ARCHAIC,
        MARK: any(c in VALUES[digit] for digit in DIGITS),
        OTHER_MARK: category == "M",
        SPACE: c.isspace(),
        END: c in ".;!?\u061f",
        LATIN: c.isascii() and c.isalpha(),
        DIGIT: c.isdigit(),
        SEPARATOR: category in "PS" or c == "\u02bc",
    }
    return next((kind for kind, fit in fits.items() if fit), IGNORED)


@cache
def tables():
    """Arrays by code point. The last entry stands for all higher ones."""
    signs = [VARIANTS.get(chr(point), chr(point)) for point in range(0x20000)] + ["\0"]
    made = {name: [values.get(c, 0) for c in signs] for name, values in VALUES.items()}
    made |= {"class": list(map(class_of, signs)), "cap": [c.isupper() for c in signs]}
    made["chars"] = [max(0, LETTERS.find(c.lower())) for c in signs]
    return {name: np.array(values, np.uint8) for name, values in made.items()}


def encode(text, counters):
    """NFD and a table look-up, a record at a time. Like ours, it counts what stats.json reports of the gaps."""
    table = tables()
    points = np.minimum(np.frombuffer(unicodedata.normalize("NFD", text).encode("utf-32-le"), "<u4"), 0x20000)
    kinds = table["class"][points]
    places, counts = np.flatnonzero(kinds == LETTER), np.bincount(kinds, minlength=len(BREAKS))
    if not len(places) or len(places) / (len(places) + counts[LATIN]) < 0.95:
        return None
    values = {name: table[name][points] for name in VALUES}
    gap = {name: np.maximum.reduceat(found, places) for name, found in (values | {"boundary": BREAKS[kinds]}).items()}
    gap["boundary"][-1] = 2

    counters.update(dict(enumerate(counts.tolist())))
    counters.update(map(chr, points[(kinds == OLD) | (kinds == OTHER_MARK)]))
    counters["orphans"] += sum(kind in (MARK, OTHER_MARK) for kind in kinds[: places[0]])
    for digit in ("accent", "breathing"):
        present = np.bitwise_or.reduceat((1 << values[digit]) >> 1, places)
        counters["conflicts"] += int(np.bitwise_count(present).sum()) - np.count_nonzero(present)
    return {
        "chars": table["chars"][points[places]],
        "boundary": gap["boundary"],
        "dia": sum(weight * gap[digit] for digit, weight in DIGITS.items()),
        "cap": table["cap"][points[places]],
        "punct": gap["punct"],
    }


def covered_letters(records):
    """For each record, given as bytes: its letters that lie in a run of an earlier one. One set holds every run."""
    seen, counts = set(), []
    for chars in records:
        runs = [chars[start : start + 32] for start in range(max(1, len(chars) - 31))]
        covered = bytearray(len(chars))
        for start, run in enumerate(runs):
            if run in seen:
                covered[start : start + len(run)] = b"\1" * len(run)
        seen.update(runs)
        counts.append(covered.count(1))
    return counts


class Loader:
    """Slices of memmaps, and a scan from the record's start. It takes a DataConfig, and shards with dup_frac."""

    def __init__(self, cfg, rank=0, world_size=1):
        self.window, self.tiers, weights = cfg.window_chars, [], []
        self.rng = np.random.Generator(np.random.PCG64(cfg.seed + 1315423911 * rank))
        for spec in (spec for spec in cfg.tiers.values() if spec.weight > 0):
            table = pq.read_table(Path(spec.path, "index_dedup.parquet"))
            index = {name: table[name].to_numpy() for name in table.column_names}
            wanted = (index["clean"] >= cfg.min_clean) & (index["dup_frac"] < cfg.drop_dup_frac)
            rows = np.flatnonzero(wanted & ((index["tier"] == spec.tier_filter) | (spec.tier_filter is None)))
            if len(rows := (rows[rows % 200 != 0] if cfg.exclude_holdout else rows)[rank::world_size]):
                planes = {name: np.memmap(Path(spec.path, f"{name}.bin"), np.uint8, "r") for name in PLANES}
                order = self.rng.permutation(rows)
                self.tiers.append({"index": index, "planes": planes, "rows": rows, "order": order, "cursor": 0})
                weights.append(spec.weight)
        self.weights = np.array(weights) / sum(weights)

    def records(self, n):
        for choice in self.rng.choice(len(self.tiers), size=n, p=self.weights):
            tier = self.tiers[choice]
            if tier["cursor"] == len(tier["rows"]):
                tier["order"], tier["cursor"] = self.rng.permutation(tier["rows"]), 0
            row, index = tier["order"][tier["cursor"]], tier["index"]
            tier["cursor"] += 1
            offset, length = int(index["offset"][row]), int(index["length"][row])
            start, stop = 0, length
            if length > self.window:
                start, stop = self._window(tier["planes"]["boundary"][offset : offset + length])
            record = {name: np.asarray(plane[offset + start : offset + stop]) for name, plane in tier["planes"].items()}
            yield record | {name: int(index[name][row]) for name in ("region_id", "century_id")}

    def _window(self, boundary):
        before = np.flatnonzero(boundary[: self.rng.integers(0, len(boundary) - self.window)] >= 1)
        start = int(before[-1]) + 1 if len(before) else 0
        within = np.flatnonzero(boundary[start : start + self.window] >= 1)
        return start, start + (int(within[-1]) + 1 if len(within) else self.window)
