"""Runs heavy work shard by shard: in this process, on Beam's workers, or on Dask's."""
