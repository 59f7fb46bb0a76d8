"""The folder at the front of the command's PYTHONPATH. Any Python may run its files, so they use no new syntax."""
