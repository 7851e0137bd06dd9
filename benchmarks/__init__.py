"""Each module has `run(folder, scale)`, which yields figures measured beside a baseline in the same run."""
