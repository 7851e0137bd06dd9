"""A model in GNU Octave. Sample 3 raises an error, 5 never ends and 7 calls exit; the others are built.

tensormill build simulate --parameters examples/pendulum/parameters.csv \\
    --generators examples/pendulum/generators.py --num-samples 100 --item-timeout 5 --out-dir pendulum-out
"""

from tensormill.simulate import generator, octave


@generator("swing", depends="pendulum", engine=octave("swing.m"))
def swing(sample):
    return sample.engine.call("swing", sample, sample.index)
