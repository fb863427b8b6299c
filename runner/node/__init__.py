"""The machine: its CANN, its cards, its memory, and the processes that run on it."""
