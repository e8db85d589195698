"""Scores a past range of the mail topic again."""
