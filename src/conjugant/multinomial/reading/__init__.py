"""From whatever a user gives to statistics, with the refusal of data that have two readings."""
