"""Prices, an env that trades on them, and a task that judges a net on later dates.

Nothing is imported here, so that reading a price file does not wait for torch.
"""
