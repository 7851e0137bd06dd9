"""Start or borrow a Dask cluster."""
