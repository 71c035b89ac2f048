"""How results are shown: as text, plots, a report's page and ArviZ's draws. Families supply the content."""
