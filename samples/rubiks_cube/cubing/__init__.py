"""What the scripts of this chapter share: the cube, a search, and a run that scores it."""
