"""What the command line and Python both call: find a pipeline, build, export, open, and say how it goes."""
