"""Runs laws on a backend: trials, shrinking, and the account of each failure."""
