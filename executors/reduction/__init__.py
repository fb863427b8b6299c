"""Operators that give fewer elements than they read."""
