"""A package, so that worker processes and `module:Id` find the toys."""
