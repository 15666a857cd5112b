"""The def-use analysis: which assignments a read can see, and where a value goes."""
