"""Bayesian observer models of perception: fit them to trials, and test whether a design can recover them."""

import lazy_loader

# To add a public name, add a line to __init__.pyi, which editors read too. Names load on first use:
# PyMC takes seconds to import, and the command line's help needs none of it.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
