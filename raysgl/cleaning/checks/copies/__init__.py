"""The numerics of copies: proposing pairs, aligning them, and comparing them region by region."""
