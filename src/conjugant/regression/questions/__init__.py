"""Means, contrasts and slopes, for any regression's posterior.

A `Question` sets some columns to each of K `settings`, and splits the rows into S subgroups. Its rows come
from the data or are made up (`rows.py`), or the statistics stand in for them (`settled.py`). `averaging.py`
sums them, as weights on the coefficients or draw by draw, and `answering.py` makes the table.
"""

from conjugant.regression.questions.asking import Answering

__all__ = ["Answering"]
