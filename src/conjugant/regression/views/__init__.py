"""What a regression shows: its printed result, its plots, its report, and its draws for ArviZ."""
