"""The one way that every case takes, from its description to its result."""
