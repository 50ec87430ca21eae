"""DATA as a table of items: where the files are, how they are listed, and how they are decoded."""
