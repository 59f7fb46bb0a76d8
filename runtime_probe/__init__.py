"""Tests findings by running slices of the user's code. See docs/probe.md."""
