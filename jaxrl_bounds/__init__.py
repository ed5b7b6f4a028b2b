"""Regret lower bounds for Markov decision processes, and fast simulation of learners against them."""

import lazy_loader

__version__ = "0.7.0"

# The public names are in __init__.pyi. Each is imported on first use, so that the command starts quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
