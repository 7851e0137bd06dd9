"""The files pipeline: one function, called on each file that a pattern matches."""
