"""The commands that work on run directories. Each module has `add_arguments(parser)` and `main(args)`."""
