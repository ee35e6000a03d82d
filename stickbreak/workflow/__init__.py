"""Data, model and runner, joined into a result."""
