"""Which rows of a table count, and for how much."""
