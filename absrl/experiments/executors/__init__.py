"""Execution of a sweep's batches on local processes or a Dask cluster."""
