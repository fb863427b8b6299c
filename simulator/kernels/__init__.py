"""Validation and kernels, one module for each operator or family. Every module here is found by itself."""
