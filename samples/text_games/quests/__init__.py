"""TextWorld quests: making and playing them, a Q-net for text, and language models."""
