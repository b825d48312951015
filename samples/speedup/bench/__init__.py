"""The works of benchmark.py, one to a module."""
