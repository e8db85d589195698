"""What operators' commands do, apart from how they show it."""
