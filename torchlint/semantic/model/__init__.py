"""The terms of the analysis: values, scopes, calls and their surroundings."""
