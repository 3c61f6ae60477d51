"""Compiled loops: arrays in, arrays out. Serial, without the GIL and without bounds checks."""

if __name__ != "fastclf.kernels":
    # Numba's cache records the module's name, so one import by the folder's name would spoil it.
    raise ImportError("import this package as fastclf.kernels")
