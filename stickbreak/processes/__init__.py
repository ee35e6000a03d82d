"""Draws and closed forms for the Dirichlet, the urn, the restaurant and their processes."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
