"""Runners: a model and its data in, unlabelled draws out."""
