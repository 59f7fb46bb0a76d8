"""What rules and the probe can ask about a program. See docs/architecture.md."""
