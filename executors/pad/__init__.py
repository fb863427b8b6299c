"""Padding, and its gradients."""
