import zlib

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tensormill.export.hdf5 import _deflated


@given(st.lists(st.booleans(), min_size=1, max_size=4), st.sampled_from([1, 500, 65_535, 140_000]), st.integers(1, 256))
def test_zlib_unpacks_a_chunk_whichever_planes_are_stored_as_they_are(noisy, length, values):
    planes = np.tile(np.random.default_rng(0).integers(0, values, length, np.uint8), (len(noisy), 1))
    assert zlib.decompress(_deflated(planes, noisy)) == planes.tobytes()
