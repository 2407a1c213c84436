"""Checks of an op and its rule."""
