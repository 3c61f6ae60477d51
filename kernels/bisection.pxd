from libc.stdint cimport int32_t


cdef inline Py_ssize_t find(
    const int32_t* items, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t wanted
) noexcept nogil:
    """Where `wanted` is in the sorted items[start:stop], or -1. No branch depends on the items."""
    cdef Py_ssize_t half, count = stop - start
    if count == 0:
        return -1
    while count > 1:
        half = count >> 1
        start += half if items[start + half] <= wanted else 0
        count -= half
    return start if items[start] == wanted else -1
