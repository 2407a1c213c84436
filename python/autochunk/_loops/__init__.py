"""Runs the loops that the core has made."""
