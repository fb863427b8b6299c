"""The language in which an operator is stated, and what follows from such a statement."""
