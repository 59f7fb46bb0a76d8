"""Slices that are the user's own statements, with their loops, branches and helpers."""
