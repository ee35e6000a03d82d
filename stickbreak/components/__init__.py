"""Mixture components, one a file."""
