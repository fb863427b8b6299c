"""Helpers that every layer may use. They import nothing else of opconform, and never torch."""
