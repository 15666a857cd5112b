"""Builds edits that keep the layout around them. Nothing here asks whether a rewrite is right."""
