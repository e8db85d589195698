"""The one scoring path, the one learning path, and following the active model."""
