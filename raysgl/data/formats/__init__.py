"""A reader for each form of DATA. `data.sources` chooses among them."""
