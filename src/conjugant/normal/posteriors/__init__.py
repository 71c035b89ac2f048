"""Posteriors of a mean and a covariance, and what they say of a row's missing cells."""
