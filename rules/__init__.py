"""One rule a file, named `<code>_<name>.py`, in one folder a group."""
