"""Batch normalisation and its gradients.

`saveInvstd` holds the inverse of the deviation only on the 950. Every other product keeps the variance in it.
"""
