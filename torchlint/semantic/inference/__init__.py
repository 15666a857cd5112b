"""Interprets each function abstractly, and gives every expression a value."""
