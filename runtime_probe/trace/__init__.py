"""`trainlint trace`: runs a command with an agent in each of its processes, and judges what the agents saw."""
