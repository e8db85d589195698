"""`hamstream explain`: one mail's verdict, its cause, and what has happened since."""
