"""Inspects, exports, imports and erases the label journal."""
