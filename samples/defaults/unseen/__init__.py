"""Envs that have no presets, and the means to score ptan2's defaults on them."""
