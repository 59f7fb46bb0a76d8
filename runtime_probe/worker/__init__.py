"""The process that runs slices. It imports torch and the standard library, and nothing else."""
