"""What the scripts of this chapter share: the game, a tree search, nets, players and a task."""
