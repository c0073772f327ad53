"""What every benchmark shares: its definition, its data, the two sides, and the check against f64."""
