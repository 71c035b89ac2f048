"""What cells mean: numbers, dates and labels, however they were spelled or stored."""
