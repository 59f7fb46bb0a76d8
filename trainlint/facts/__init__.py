"""What is true of values and runs: dtypes, ranges, gradients, roles, tokens and timelines."""
