"""Decode audio, and compute its features."""

from tensormill.moved import forward_names

__getattr__ = forward_names(__name__)
