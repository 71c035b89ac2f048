"""Can the intervals be trusted? Exact leave-one-out, and the checks that follow from it.

These modules import pandas, so fits load them only when asked.
"""
