"""One file for each consumer, and the table that lists them."""
