"""The vector instructions that kernels are generated for."""

from typing import NamedTuple

from numba.core.registry import cpu_target


class VectorPath(NamedTuple):
    """An instruction set, and the register tile that fits it."""

    name: str
    needs: tuple[str, ...]  # LLVM's feature flags
    bits: int
    tile_vectors: int  # a tile is TILE_ROWS rows by this many vectors of sums
    byte_dot: str = ""  # adds four byte products to each 32-bit lane
    word_dot: str = ""  # adds two 16-bit products into each 32-bit lane
    byte_pairs: str = ""  # adds two unsigned-by-signed byte products into each 16-bit lane
    byte_gaps: str = ""  # adds eight absolute byte differences into each 64-bit lane


TILE_ROWS = 6

_AVX512 = VectorPath(
    "avx512",
    ("+avx512f", "+avx512bw"),
    bits=512,
    tile_vectors=4,
    word_dot="llvm.x86.avx512.pmaddw.d.512",
    byte_pairs="llvm.x86.avx512.pmaddubs.w.512",
    byte_gaps="llvm.x86.avx512.psad.bw.512",
)
_AVX2 = VectorPath(
    "avx2",
    ("+avx2", "+fma"),
    bits=256,
    tile_vectors=2,
    word_dot="llvm.x86.avx2.pmadd.wd",
    byte_pairs="llvm.x86.avx2.pmadd.ub.sw",
    byte_gaps="llvm.x86.avx2.psad.bw",
)

# Fastest first.
PATHS = (
    _AVX512._replace(
        name="avx512-vnni",
        needs=(*_AVX512.needs, "+avx512vnni"),
        byte_dot="llvm.x86.avx512.vpdpbusd.512",
    ),
    _AVX512,
    _AVX2._replace(
        name="avx-vnni", needs=(*_AVX2.needs, "+avxvnni"), byte_dot="llvm.x86.avx512.vpdpbusd.256"
    ),
    _AVX2,
    VectorPath("arm-dot", ("+dotprod",), 128, 4, byte_dot="llvm.aarch64.neon.sdot.v4i32.v16i8"),
    VectorPath("portable", (), bits=128, tile_vectors=2),
)


def _best_path() -> VectorPath:
    # The JIT's target may differ from the host, and an intrinsic it lacks aborts the process.
    _, _, features = cpu_target.target_context.codegen().magic_tuple()
    enabled = set(features.split(","))
    return next(path for path in PATHS if enabled.issuperset(path.needs))


PATH = _best_path()
