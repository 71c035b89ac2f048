"""A `NormalModel` as tables, text, plots, a report and answers to expressions."""
