"""What each journal record does to a model. No I/O; docs/learning.md explains the design."""
