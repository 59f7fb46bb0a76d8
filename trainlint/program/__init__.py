"""What names, objects and calls stand for across the project, and what runs from each entry point.

`origins`, `instances`, `calls` and `callers` need each other, as a name may be a field of what a call returns.
"""
