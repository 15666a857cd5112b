"""What each counted thing is taken to cost, in microseconds. They only rank changes, and no report shows a time.

docs/confirm.md says which real traces each comes from.
"""

SYNC = 200
OP = 5
BLOCKED_OP = 25
"""An op that the CPU waits for, or for which it records a stack."""
SAMPLE_FROM_FILE = 1500
"""One that the main process reads and decodes. One that it has in memory counts as an op."""
