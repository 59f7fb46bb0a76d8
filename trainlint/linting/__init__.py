"""Configuration, the cache, and running the rules."""
