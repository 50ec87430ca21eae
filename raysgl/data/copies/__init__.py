"""Which pictures are the same: proposed by neighbours, aligned on their sketches, and compared on their pixels."""
