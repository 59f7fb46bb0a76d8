"""What an excerpt runs among. Each definition goes, as source, into the repro scripts that use it."""
