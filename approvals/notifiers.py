"""Loads a checkout's top-level `notifiers/` under its installed name. The wheel has that folder here instead."""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from notifiers import *  # noqa: F403, TID251
else:
    _spec = spec_from_file_location(__name__, Path(__file__).parent.parent / "notifiers" / "__init__.py")
    sys.modules[__name__] = module_from_spec(_spec)
    _spec.loader.exec_module(sys.modules[__name__])
