"""What is right: dtypes, input data, tolerances and comparison."""
