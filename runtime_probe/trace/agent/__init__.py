"""What runs inside the traced processes. It imports torch and the standard library, and nothing else."""
