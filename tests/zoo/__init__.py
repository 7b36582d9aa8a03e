"""Backends with planted faults, and correct ones that use every freedom, for testing the judge."""
