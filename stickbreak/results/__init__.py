"""The fit classes, and saving and loading them."""
