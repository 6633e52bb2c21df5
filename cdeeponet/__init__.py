"""Error bars with a finite-sample guarantee for learned operators.

The public names are listed in `__init__.pyi`. Each is imported on first use, so that the
command line starts at once and only training loads torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
