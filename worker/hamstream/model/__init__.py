"""The models and their evaluation. No I/O."""
