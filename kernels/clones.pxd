# A function that returns `cloned` (void) is compiled for several instruction sets, and the best
# one is picked when the module loads. Elsewhere it is compiled once, for the baseline.

cdef extern from *:
    """
    #include <stdlib.h>
    #if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && __GNUC__ >= 12
    #define FASTCLF_CLONED \
        __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
    #else
    #define FASTCLF_CLONED
    #endif
    """
    ctypedef void cloned "FASTCLF_CLONED void"
