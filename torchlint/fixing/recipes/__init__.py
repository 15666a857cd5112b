"""The rewrites that several rules share."""
