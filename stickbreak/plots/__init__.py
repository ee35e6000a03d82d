"""Labelled arrays in, Matplotlib figures out."""
