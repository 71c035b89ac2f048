"""Leave-one-out, and the scores of held-out rows. `scores.py` is the way in.

It imports pandas, so fits load it only when asked.
"""
