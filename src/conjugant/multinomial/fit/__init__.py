"""The public fits, which update, merge and save, and hand their posteriors to the views."""
