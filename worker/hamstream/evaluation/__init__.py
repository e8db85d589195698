"""Simulated users, and measures of how a model does among them. No I/O."""
