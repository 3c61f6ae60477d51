"""Sums over the features of every pair of two sets of rows, in register tiles.

One side is packed once into panels, a row to a vector lane. The other side is read as it is
stored: a strip of its rows is staged in the tile's own type, and its values are broadcast. So
the large side (the training set, a memmap) is never copied, and the small side stays in cache.

A term says what is summed. `TILES` describes each term for the CPU in hand, and one generator
writes the micro-kernel for all of them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from fastclf.kernels.cpu import PATH, TILE_ROWS
from fastclf.kernels.jit import by_type, kernel, subroutine
from fastclf.kernels.vectors import F32, I8, I16, I32, I64, Emitter, Value, emitted, like, smaller

STRIP_ROWS = 8 * TILE_ROWS
CODE_ZERO = 128  # a byte code stands for its value minus this
COARSE_BLOCK = 256  # features
HAS_COARSE_TILE = bool(PATH.byte_pairs) and not PATH.byte_dot


class Panels(NamedTuple):
    """Packed rows. Each term is a subclass, so Numba compiles only the tile that is used."""

    values: np.ndarray  # (panel, step, lane and feature)
    initial: np.ndarray  # (block of steps, packed row): what integer sums start from


class CodeProducts(Panels):
    """sum((a - CODE_ZERO) * (b - CODE_ZERO)) of bytes, exact."""


class CoarseCodeProducts(Panels):
    """As CodeProducts, twice as fast on x86 without VNNI, for codes that keep sums in 16 bits.

    In each COARSE_BLOCK, features 0 and 1 of every four share a sum, and so do 2 and 3. Sums
    wrap, so only their final values must fit. Codes must be within 63 of CODE_ZERO.
    """


class WordProducts(Panels):
    """sum(a * b) of int16, exact. No row's squares may sum to 2 ** 31."""


class ByteGaps(Panels):
    """sum(|a - b|) of bytes, exact."""


class LargestByteGap(Panels):
    """max(|a - b|) of bytes."""


class DifferingBits(Panels):
    """The number of bits in which two rows of bytes differ."""


class Products(Panels):
    """sum(a * b) of floats."""


class SquaredGaps(Panels):
    """sum((a - b) ** 2) of floats, with one rounding a step where the CPU can."""


class PlainSquaredGaps(Panels):
    """sum((a - b) ** 2) of floats, rounded as the plain formula is."""


class Gaps(Panels):
    """sum(|a - b|) of floats."""


class LargestGap(Panels):
    """max(|a - b|) of floats."""


class Tile(NamedTuple):
    """How a term is computed: `update(emit, sums, staged values, packed values)` is one step."""

    update: Callable[[Emitter, Value, Value, Value], Value]
    dtype: Any = None  # of staged and packed values; None for the floats that the caller picks
    step: int = 1  # features that a lane takes in one step
    # Sums leave their registers after this many steps. That keeps a panel's share in cache, and
    # sums of byte products from overflowing.
    block_steps: int = 512
    sums_per_lane: int = 1
    staged_zero: int = 0  # subtracted from staged bytes
    packed_zero: int = 0  # subtracted from packed bytes
    finish: Callable[[Emitter, Value], Value] = lambda emit, sums: sums
    merge: Callable[[Emitter, Value, Value], Value] = lambda emit, a, b: emit.ir.fadd(a, b)


def _byte_gaps(emit: Emitter, a: Value, b: Value) -> Value:
    return emit.ir.sub(emit.math("umax", a, b), emit.math("umin", a, b))


_WORD_TILE = Tile(lambda emit, sums, a, b: emit.ir.add(sums, emit.word_dot(a, b)), np.int16, step=2)


def _code_products_tile() -> Tile:
    if not PATH.byte_dot:
        return _WORD_TILE._replace(staged_zero=CODE_ZERO, packed_zero=CODE_ZERO)
    # x86 multiplies unsigned by signed bytes; `Panels.initial` makes up for the unshifted side.
    return Tile(
        lambda emit, sums, a, b: emit.call(PATH.byte_dot, sums.type, sums, a, b),
        np.int8,
        step=4,
        staged_zero=0 if "x86" in PATH.byte_dot else CODE_ZERO,
        packed_zero=CODE_ZERO,
    )


def _coarse_code_products_tile() -> Tile:
    def halves(emit: Emitter, sums: Value) -> Value:
        return emit.ir.bitcast(sums, ir.VectorType(I16, 2 * sums.type.count))

    def update(emit: Emitter, sums: Value, a: Value, b: Value) -> Value:
        words = halves(emit, sums)
        words = emit.ir.add(words, emit.call(PATH.byte_pairs, words.type, a, b))
        return emit.ir.bitcast(words, sums.type)

    def finish(emit: Emitter, sums: Value) -> Value:
        return emit.word_dot(halves(emit, sums), emit.splat(I16(1), 2 * sums.type.count))

    return Tile(update, np.int8, 4, COARSE_BLOCK // 4, 2, packed_zero=CODE_ZERO, finish=finish)


def _byte_gaps_tile() -> Tile:
    def by_psadbw(emit: Emitter, sums: Value, a: Value, b: Value) -> Value:
        return emit.ir.add(sums, emit.call(PATH.byte_gaps, sums.type, a, b))

    def by_widening(emit: Emitter, sums: Value, a: Value, b: Value) -> Value:
        gaps = _byte_gaps(emit, a, b)
        if PATH.byte_dot:
            unsigned_dot = PATH.byte_dot.replace("sdot", "udot")
            return emit.call(unsigned_dot, sums.type, sums, gaps, gaps.type([1] * gaps.type.count))
        words = emit.ir.bitcast(gaps, sums.type)
        for shift in range(0, 32, 8):
            byte = emit.ir.lshr(words, emit.splat(I32(shift), sums.type.count))
            sums = emit.ir.add(sums, emit.ir.and_(byte, emit.splat(I32(255), sums.type.count)))
        return sums

    return Tile(by_psadbw, np.uint8, 8) if PATH.byte_gaps else Tile(by_widening, np.uint8, 4)


def _largest_byte_gap_tile() -> Tile:
    def update(emit: Emitter, sums: Value, a: Value, b: Value) -> Value:
        largest = emit.math("umax", emit.ir.bitcast(sums, a.type), _byte_gaps(emit, a, b))
        return emit.ir.bitcast(largest, sums.type)

    def finish(emit: Emitter, sums: Value) -> Value:
        as_bytes = emit.ir.bitcast(sums, ir.VectorType(I8, 4 * sums.type.count))
        largest = emit.groups(as_bytes, 4, lambda a, b: emit.math("umax", a, b))
        return emit.ir.zext(largest, sums.type)

    return Tile(update, np.uint8, step=4, finish=finish, merge=Emitter.larger)


def _differing_bits_tile() -> Tile:
    def update(emit: Emitter, sums: Value, a: Value, b: Value) -> Value:
        counts = emit.ir.add(emit.ir.bitcast(sums, a.type), emit.math("ctpop", emit.ir.xor(a, b)))
        return emit.ir.bitcast(counts, sums.type)

    def finish(emit: Emitter, sums: Value) -> Value:
        def constant(value: int) -> Value:
            return emit.splat(I32(value), sums.type.count)

        build, even = emit.ir, constant(0x00FF00FF)
        odd = build.and_(build.lshr(sums, constant(8)), even)
        words = build.add(build.and_(sums, even), odd)
        return build.and_(build.add(words, build.lshr(words, constant(16))), constant(0xFFFF))

    return Tile(update, np.uint8, step=4, block_steps=255 // 8, finish=finish)  # counts are bytes


def add_product(emit: Emitter, sums: Value, a: Value, b: Value) -> Value:
    return emit.ir.fadd(sums, emit.ir.fmul(a, b))


def _multiplied_gap(emit: Emitter, a: Value, b: Value) -> Value:
    """a - b, exactly so, but on the multipliers: AMD's adders are busy widening and summing."""
    if PATH.bits < 256:
        return emit.ir.fsub(a, b)
    return emit.math("fma", b, emit.math("arithmetic.fence", b.type(-1.0)), a)


def add_squared_gap(emit: Emitter, sums: Value, a: Value, b: Value) -> Value:
    gap = _multiplied_gap(emit, a, b)
    return add_product(emit, sums, gap, gap)


def add_gap(emit: Emitter, sums: Value, a: Value, b: Value) -> Value:
    return emit.ir.fadd(sums, emit.math("fabs", _multiplied_gap(emit, a, b)))


def keep_largest_gap(emit: Emitter, sums: Value, a: Value, b: Value) -> Value:
    return emit.larger(sums, emit.math("fabs", emit.ir.fsub(a, b)))


def _fuse_squared_gap(emit: Emitter, sums: Value, a: Value, b: Value) -> Value:
    gap = emit.ir.fsub(a, b)
    return emit.math("fmuladd", gap, gap, sums)


TILES: dict[type[Panels], Tile] = {
    CodeProducts: _code_products_tile(),
    CoarseCodeProducts: _coarse_code_products_tile(),
    WordProducts: _WORD_TILE,
    ByteGaps: _byte_gaps_tile(),
    LargestByteGap: _largest_byte_gap_tile(),
    DifferingBits: _differing_bits_tile(),
    Products: Tile(lambda emit, sums, a, b: emit.math("fmuladd", a, b, sums)),
    SquaredGaps: Tile(_fuse_squared_gap),
    PlainSquaredGaps: Tile(add_squared_gap),
    Gaps: Tile(add_gap),
    LargestGap: Tile(keep_largest_gap, merge=Emitter.larger),
}
# The term for each norm.
FLOAT_TERMS: dict[float, type[Panels]] = {1: Gaps, 2: SquaredGaps, np.inf: LargestGap}
BYTE_TERMS: dict[float, type[Panels]] = {1: ByteGaps, 2: CodeProducts, np.inf: LargestByteGap}


def panel_width(term: type[Panels], float_dtype: Any = np.float32) -> int:
    """How many rows a panel holds."""
    tile = TILES[term]
    lane_bits = 8 * np.dtype(tile.dtype or float_dtype).itemsize * tile.step
    return PATH.tile_vectors * PATH.bits // lane_bits


@emitted(types.void)
def _tile(
    emit: Emitter,
    kinds: Any,
    panels: Value,
    panel: Value,
    block: Value,
    strip: Value,
    row: Value,
    out: Value,
    origin: Value,
) -> None:
    """Sum one block of steps for TILE_ROWS rows of `strip`, from `row`, against one panel.

    The sums go to out[row:row + TILE_ROWS, the panel's columns less `origin`]: block 0
    overwrites, later blocks merge. All of those cells must exist.
    """
    tile, build = TILES[kinds[0].instance_class], emit.ir
    (values_kind, initial_kind), strip_kind, out_kind = kinds[0], kinds[3], kinds[5]
    values, initial = (build.extract_value(panels, field) for field in (0, 1))
    element = emit.context.get_data_type(values_kind.dtype)
    lane = ir.IntType(values_kind.dtype.bitwidth * tile.step) if tile.dtype else element
    lanes = PATH.bits // (values_kind.dtype.bitwidth * tile.step)
    sums_type, operand = ir.VectorType(lane, lanes), ir.VectorType(element, lanes * tile.step)
    vectors = range(PATH.tile_vectors)
    rows = [build.add(row, I64(offset)) for offset in range(TILE_ROWS)]
    column = build.mul(panel, I64(lanes * PATH.tile_vectors))

    def one_step(step: Value, sums: list[Value]) -> list[Value]:
        packed_at = emit.address(values_kind, values, panel, step)
        packed = [emit.load(packed_at, v * operand.count, operand) for v in vectors]
        feature, previous, updated = build.mul(step, I64(tile.step)), iter(sums), []
        for staged_row in rows:
            staged = emit.load(emit.address(strip_kind, strip, staged_row), feature, lane)
            staged = build.bitcast(emit.splat(staged, lanes), operand)
            updated += [tile.update(emit, next(previous), staged, b) for b in packed]
        return updated

    start = [sums_type(None) for _ in vectors]
    if tile.staged_zero != tile.packed_zero:
        initial_at = emit.address(initial_kind, initial, block, column)
        start = [emit.load(initial_at, v * lanes, sums_type) for v in vectors]
    first = build.mul(block, I64(tile.block_steps))
    steps = build.extract_value(emit.array(values_kind, values).shape, 1)
    last = emit.math("smin", build.add(first, I64(tile.block_steps)), steps)
    sums = emit.fold(first, last, 1, start * TILE_ROWS, one_step)

    result_type = ir.VectorType(emit.context.get_data_type(out_kind.dtype), lanes)
    results = [_convert(emit, tile.finish(emit, vector), result_type) for vector in sums]
    column = build.sub(column, origin)
    cells = [(emit.address(out_kind, out, r, column), v * lanes) for r in rows for v in vectors]
    with build.if_else(build.icmp_signed("==", block, I64(0))) as (overwrite, merge):
        with overwrite:
            for cell, result in zip(cells, results, strict=True):
                emit.store(*cell, result)
        with merge:
            for cell, result in zip(cells, results, strict=True):
                emit.store(*cell, tile.merge(emit, emit.load(*cell, result_type), result))


def _convert(emit: Emitter, sums: Value, result_type: ir.VectorType) -> Value:
    if isinstance(sums.type.element, ir.IntType):
        return emit.ir.sitofp(emit.ir.trunc(sums, like(sums, I32)), result_type)
    widen = sums.type.element == F32
    return emit.ir.fpext(sums, result_type) if widen else emit.ir.fptrunc(sums, result_type)


class Source(NamedTuple):
    """Rows to stage. Float tiles see (row * gain - centre) * scale; byte tiles see the bytes."""

    rows: np.ndarray
    gains: np.ndarray  # one for each row, or empty for 1
    centre: np.ndarray
    scale: float


def stage(panels: Panels, source: Source, first: int, count: int, strip: np.ndarray) -> None:
    """Put count <= STRIP_ROWS source rows into a strip, whose further columns must be 0."""


@by_type(stage, inline=False)
def _stage_for(panels: Any, *_: Any) -> Callable[..., None]:
    tile = TILES[panels.instance_class]
    is_bytes, zero = tile.dtype is not None, tile.staged_zero

    def body(panels: Panels, source: Source, first: int, count: int, strip: np.ndarray) -> None:
        centre, scale = source.centre, source.scale
        for i in range(count):
            values, staged = source.rows[first + i], strip[i]
            if is_bytes:
                for j in range(len(values)):
                    staged[j] = np.int64(values[j]) - zero
            else:
                gain = source.gains[first + i] if len(source.gains) else 1.0
                for j in range(len(values)):
                    staged[j] = (values[j] * gain - centre[j]) * scale

    return body


@subroutine
def sum_staged(panels: Panels, origin: int, strip: np.ndarray, count: int, out: np.ndarray) -> None:
    """Fill out[i, j] for staged row i < count and packed row origin + j, in whole panels.

    `origin` starts a panel. `out` needs room for `count` rounded up to TILE_ROWS.
    """
    width = panels.initial.shape[1] // len(panels.values)
    for panel in range(
        origin // width, smaller((origin + out.shape[1]) // width, len(panels.values))
    ):
        for block in range(len(panels.initial)):
            for row in range(0, count, TILE_ROWS):
                _tile(panels, panel, block, strip, row, out, origin)


@kernel
def sum_pairs(
    panels: Panels, source: Source, first: int, count: int, strip: np.ndarray, out: np.ndarray
) -> None:
    """Fill out[i, j] for source row first + i, i < count, and packed row j, as `sum_staged`."""
    for done in range(0, count, STRIP_ROWS):
        rows = smaller(STRIP_ROWS, count - done)
        stage(panels, source, first + done, rows, strip)
        sum_staged(panels, np.int64(0), strip, rows, out[done:])
