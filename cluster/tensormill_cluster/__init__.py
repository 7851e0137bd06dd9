"""Where work runs: a local cluster, a job queue or a running scheduler. It knows nothing of datasets."""
