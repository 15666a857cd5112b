"""Telling new findings from those that an earlier revision had, by checking a copy of that revision too."""
