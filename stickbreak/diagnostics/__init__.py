"""Convergence, relabelling and comparison with exact answers."""
