"""For each kind of claim that an excerpt settles: what is watched, and what stands in for the rest."""
