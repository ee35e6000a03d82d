"""Evidence that the samplers are right. ``python -m validation --help`` says how to run it."""
