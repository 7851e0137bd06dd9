import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from tensormill.corpus.duplicates import duplicate_shares
from tensormill.corpus.runs import group_equal

TEXT = np.random.default_rng(0).integers(0, 24, 150, np.uint8).tobytes() + bytes(50)
EXCERPTS = st.builds(lambda start, size: TEXT[start : start + size], st.integers(0, 199), st.integers(1, 80))
RECORDS = st.lists(st.lists(EXCERPTS, min_size=1, max_size=3).map(b"".join), min_size=1, max_size=10)


def dup_frac(records, window_letters):
    """Each task runs twice, as it may when a worker is lost."""
    chars, lengths = np.frombuffer(b"".join(records), np.uint8), pa.array(map(len, records))
    stored = SimpleNamespace(
        ranges=lambda: [(0, len(records))],
        read=lambda *_: SimpleNamespace(columns={"length": lengths}),
        sequence=lambda _: SimpleNamespace(values=lambda _, start, stop: chars[start:stop]),
    )
    with tempfile.TemporaryDirectory() as folder:
        work = SimpleNamespace(scratch=Path(folder), map=lambda _, call, tasks: [[call(t), call(t)][1] for t in tasks])
        (result,) = duplicate_shares(stored, work, window_letters)
        assert not list(Path(folder).iterdir())
    return result["dup_frac"].tolist()


@given(RECORDS, st.sampled_from([29, 64, 200, None]))
def test_dup_frac_equals_a_set_of_runs_however_the_work_is_cut(plain, records, window_letters):
    shares = np.array(plain.covered_letters(records)) / list(map(len, records))
    assert dup_frac(records, window_letters) == shares.astype(np.float32).tolist()


def test_only_runs_of_an_earlier_record_count():
    a, b = TEXT[:40], TEXT[40:80]
    assert dup_frac([a + a, b, a[:31], a[:31], a[:30], a[:32] + TEXT[100:132], b[:20], b[20:]], 50) == [
        *(0, 0, 0, 1, 0, 0.5, 0, 0)
    ]


@given(st.lists(st.integers(0, 40) | st.integers(2**64 - 40, 2**64 - 1), max_size=60))
def test_hashes_that_differ_only_in_their_lowest_bits_are_told_apart(hashes):
    grouped = group_equal(np.array(hashes, np.uint64))
    found = dict(zip(grouped.order[grouped.repeats].tolist(), grouped.order[grouped.firsts].tolist(), strict=True))
    assert found == {place: hashes.index(value) for place, value in enumerate(hashes) if hashes.index(value) < place}
