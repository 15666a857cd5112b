"""Applying fixes: splicing their edits, repeating to a fixed point, showing the difference and writing safely."""
