"""Backends: anything that answers a case with its own ops and its own autodiff."""
