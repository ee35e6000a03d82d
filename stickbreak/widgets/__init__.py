"""Live pictures for notebooks, which fall back to still ones where widgets cannot run."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
