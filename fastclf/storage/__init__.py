"""Model files that hold data only: opening one runs no code from it."""

from fastclf.storage._files import ModelFileError, load, save

__all__ = ["ModelFileError", "load", "save"]
