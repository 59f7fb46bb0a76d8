"""What each file defines, imports, calls and stores, from `ast`. It decides what LibCST parses."""
