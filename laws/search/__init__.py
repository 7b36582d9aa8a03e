"""Looks for what a backend does: draws trials, shrinks failures, and probes its conventions."""
