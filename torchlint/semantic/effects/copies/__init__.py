"""Copies between the CPU and the GPU that may still be in flight when Python goes on.

`guards` errs towards "a copy may be in flight", for advice and fixes that take a wait away. `races` errs the other way,
for a finding that a wait is missing.
"""
