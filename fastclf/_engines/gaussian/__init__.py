"""Weighted moments of classes, and the normal and Student densities made from them."""
