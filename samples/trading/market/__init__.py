"""Prices, an env that trades on them, and runs that are judged on later dates.

Nothing is imported here, so that reading a price file does not wait for torch.
"""
