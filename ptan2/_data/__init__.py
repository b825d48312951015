"""Records and state as bytes and as columns, random generators, and older file formats."""
