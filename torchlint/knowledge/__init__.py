"""What torch and its frameworks do, as data.

The tracer reads it too, so it imports only the standard library, and its own modules relatively.
"""
