"""Operators that rescale each row by what they find in it. Each row has its own allowance."""
