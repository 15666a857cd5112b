"""Linting many files: the cache answers what it can, and worker processes do the rest."""
