"""A regression's plots. Only `data` may be imported without loading Matplotlib."""
