"""Operators as data: each one's contract, golden and torch call."""
