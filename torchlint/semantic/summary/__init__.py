"""Turns a file's facts into its summary."""
