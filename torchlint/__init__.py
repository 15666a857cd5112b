"""Finds, explains and fixes the Python that keeps a PyTorch GPU waiting."""

__version__ = "0.1.0"
