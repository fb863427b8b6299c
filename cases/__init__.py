"""What to test: case files, and the code that reads and expands them."""
