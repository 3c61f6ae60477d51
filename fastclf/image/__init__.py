"""Features of images."""

from fastclf.image._convolution import ConvFeatures

__all__ = ["ConvFeatures"]
