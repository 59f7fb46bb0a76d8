"""From a claim to code that can run."""
