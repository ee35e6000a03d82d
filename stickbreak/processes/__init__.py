"""Draws and closed forms for the Dirichlet and its processes."""
