"""The generator of the simulate benchmark, which copies its first inputs."""

import time

from tensormill.simulate import generator


@generator("out", depends="in")
def wait_and_copy(sample):
    """A lone input is a time to wait."""
    if len(sample) == 1:
        time.sleep(sample["cost_s"])
    return sample.array()[: len(sample.columns)]
