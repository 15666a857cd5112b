"""How often code runs."""
