"""Libraries that only some users install."""

from importlib import import_module
from typing import Any


def extra(module: str, name: str) -> Any:
    """Import a module that comes with the extra `name`."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module.partition('.')[0]}: install fastclf's '{name}' extra, "
            f"as with pip install 'fastclf[{name}]'."
        ) from error
