"""Helpers that any program might have: checks, limits, nests of arrays, and safe files."""
