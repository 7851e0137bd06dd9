"""What tensormill adds to Dask's dashboard."""
