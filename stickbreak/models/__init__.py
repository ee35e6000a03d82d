"""Model declarations and their PyMC graphs."""
