"""The health checks. Each is one file that is told what the run does, and keeps its own events."""
