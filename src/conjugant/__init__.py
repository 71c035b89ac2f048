"""Exact Bayesian answers from tables."""
