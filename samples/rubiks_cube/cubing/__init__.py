"""What the scripts of this chapter share: the cube, its scrambles, a search and a task."""
