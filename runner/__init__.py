"""How cases run: the pytest plugin, the command line and the device process."""
