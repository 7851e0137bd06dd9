"""The engine: the pipeline contract, planning, the build loop and its events. It names no pipeline."""
