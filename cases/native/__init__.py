"""opconform's own case files."""
