"""Runs tasks beside a backend: in this process, in others, or on a Dask cluster."""
