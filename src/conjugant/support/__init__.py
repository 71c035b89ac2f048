"""What is not statistics, and any family needs: limits, threads, Numba, Dask and model files."""
