"""Lifts a flagged statement out of its file, as code that can run alone."""
