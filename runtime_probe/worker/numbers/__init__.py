"""The experiments on numerical slices."""
