"""A `Poll` or an `Experiment` in print, in plots, in a report and in ArviZ."""
