"""Finds a backend's conventions, ULP errors and order of summation, by experiment alone."""
