"""What a pipeline is, and the settings and events of a build."""

from tensormill.moved import forward_names

__getattr__ = forward_names(__name__)
