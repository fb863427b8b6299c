"""The commands that need cases or a device. Each module has `add_arguments` and `main`."""
