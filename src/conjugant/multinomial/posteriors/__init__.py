"""Statistics and a prior give a `Poll` or an `Experiment`, which hold every answer."""
