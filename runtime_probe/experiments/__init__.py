"""What to run, watch and compare for each kind of claim."""
