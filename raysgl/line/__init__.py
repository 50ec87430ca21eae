"""A line: sources, the station that judges their pictures, its record and sinks, and learning from people's marks."""
