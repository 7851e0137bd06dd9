"""One task on a worker: run the pipeline, check its rows, and write a part."""
