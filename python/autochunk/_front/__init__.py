"""Edits the user's graph, function and module."""
