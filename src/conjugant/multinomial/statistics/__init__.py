"""What a fit keeps of its rows: counts, sums of powers, or each unit's sums. All of them merge."""
