"""Builds fixes. `substitute` puts one formula for another, and is the only way to a safe fix; `Rewrite` edits text."""
