"""A run's folder on disk: its files and logs, and the groups and plots that are made of many."""
