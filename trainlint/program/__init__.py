"""What names, objects and calls stand for across the project, and what runs from each entry point."""
