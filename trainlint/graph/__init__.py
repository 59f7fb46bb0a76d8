"""LibCST nodes, lowered to a graph of values."""
