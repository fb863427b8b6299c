"""A CANN install that runs on the CPU."""
