"""Translates between FX graphs and the graph JSON of the core."""
