"""Helpers that any program might have: checks, limits, types, nests of arrays, and safe files."""
