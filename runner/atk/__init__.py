"""Runs ATK cases with their own executors, which live in a process apart."""
