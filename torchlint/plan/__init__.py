"""The changes that would speed a program up, best first, and their report. `confirm` and `profile` share both."""
