"""Which architecture is best on a task, at what cost, and is the difference real?"""

import lazy_loader

# The names in __init__.pyi load on first use, so `--help` and unrelated pytest runs stay fast.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
