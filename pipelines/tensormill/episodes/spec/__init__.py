"""The channel spec, which says what to read from each episode and how to put it on the grid."""

from tensormill.moved import forward_names

__getattr__ = forward_names(__name__)
