"""Can the intervals be trusted? The checks that follow from each row's score.

These modules import pandas, so fits load them only when asked.
"""
