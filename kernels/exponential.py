"""An exponential, a logarithm and a power that vectorise, which the C library's do not."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types

from fastclf.kernels.cpu import PATH
from fastclf.kernels.vectors import F32, F64, I32, I64, Emitter, Value, emitted, like


class _Precision(NamedTuple):
    integer: ir.IntType
    fraction_bits: int
    exponent_bias: int
    ln2_high: float  # short, so that its multiples are exact
    ln2_low: float
    degree: int  # the next term of the series is below a tenth of the last place
    lowest: float


_PRECISIONS = {
    F32: _Precision(I32, 23, 127, 355 / 512, math.log(2) - 355 / 512, 7, -80.0),
    F64: _Precision(
        I64, 52, 1023, float.fromhex("0x1.62e42feep-1"), 1.9082149292705877e-10, 13, -708.0
    ),
}
_HIGHEST = 709.0
_CHAINS = 4


def emit_exp(emit: Emitter, x: Value) -> Value:
    """e ** x of floats or a vector of them that does not overflow; 0 below `lowest`."""
    build, known = emit.ir, _PRECISIONS[getattr(x.type, "element", x.type)]
    twos = emit.math("rint", build.fmul(x, x.type(1 / math.log(2))))
    rest = emit.math("fmuladd", twos, x.type(-known.ln2_high), x)
    rest = emit.math("fmuladd", twos, x.type(-known.ln2_low), rest)
    series = x.type(1 / math.factorial(known.degree))
    for power in range(known.degree - 1, -1, -1):
        series = emit.math("fmuladd", series, rest, x.type(1 / math.factorial(power)))
    integers = like(x, known.integer)
    in_low_bits = build.fadd(twos, x.type(2.0**known.fraction_bits + known.exponent_bias))
    bits = build.shl(build.bitcast(in_low_bits, integers), integers(known.fraction_bits))
    result = build.fmul(series, build.bitcast(bits, x.type))
    return build.select(build.fcmp_ordered("<", x, x.type(known.lowest)), x.type(0), result)


@emitted(types.float64)
def exp(emit: Emitter, _kinds: Any, x: Value) -> Value:
    """e ** x of a float64, within two units in the last place; 0 below -708, inf above 709."""
    too_high = emit.ir.fcmp_ordered(">", x, F64(_HIGHEST))
    return emit.ir.select(too_high, F64(math.inf), emit_exp(emit, x))


def in_chains(emit: Emitter, count: Value, bits: int, visit: Callable[[Value, int], None]) -> None:
    """Call visit(first, lanes) to cover `count` values of so many bits.

    An exponential is one long chain of dependent steps, so several vectors go through it at once.
    """
    done = I64(0)
    for lanes in (_CHAINS * PATH.bits // bits, PATH.bits // bits, 1):

        def step(first: Value, _: Any, lanes: int = lanes) -> list[Value]:
            visit(first, lanes)
            return []

        stop = emit.ir.and_(count, I64(-lanes))
        emit.fold(done, stop, lanes, [], step)
        done = stop


@emitted(types.void)
def exp_all(emit: Emitter, kinds: Any, values: Value) -> None:
    """Replace values that are not positive by their exponentials."""
    at, element = emit.address(kinds[0], values), emit.context.get_data_type(kinds[0].dtype)

    def visit(first: Value, lanes: int) -> None:
        emit.store(at, first, emit_exp(emit, emit.load(at, first, ir.VectorType(element, lanes))))

    in_chains(emit, emit.length(kinds[0], values), kinds[0].dtype.bitwidth, visit)


def _emit_log(emit: Emitter, x: Value) -> Value:
    """Of normal float64s: x = 2**e * f with f near 1, and log f = 2 atanh((f - 1) / (f + 1))."""
    build, integers = emit.ir, like(x, I64)
    bits, root_half = build.bitcast(x, integers), 0x3FE6A09E667F3BCD
    twos = build.ashr(build.sub(bits, integers(root_half)), integers(52))
    near = build.bitcast(build.sub(bits, build.shl(twos, integers(52))), x.type)
    ratio = build.fdiv(build.fsub(near, x.type(1)), build.fadd(near, x.type(1)))
    square, series = build.fmul(ratio, ratio), x.type(2 / 21)
    for odd in range(19, 0, -2):
        series = emit.math("fmuladd", series, square, x.type(2 / odd))
    exponent = build.sitofp(build.trunc(twos, like(x, I32)), x.type)
    return emit.math("fmuladd", exponent, x.type(math.log(2)), build.fmul(series, ratio))


@emitted(types.float64)
def log1p(emit: Emitter, _kinds: Any, x: Value) -> Value:
    """log(1 + x) of a float64 from 0 to 1. What the sum rounds away comes back by the slope."""
    build = emit.ir
    whole = build.fadd(x, F64(1))
    lost = build.fsub(x, build.fsub(whole, F64(1)))
    return build.fadd(_emit_log(emit, whole), build.fdiv(lost, whole))


@emitted(types.void)
def raise_all(emit: Emitter, kinds: Any, values: Value, power: Value) -> None:
    """Raise float64s from 0 to 1 to a positive power. Subnormal ones count as 0."""
    at, build = emit.address(kinds[0], values), emit.ir

    def visit(first: Value, lanes: int) -> None:
        x = emit.load(at, first, ir.VectorType(F64, lanes))
        raised = emit_exp(emit, build.fmul(_emit_log(emit, x), emit.splat(power, lanes)))
        is_tiny = build.fcmp_ordered("<", x, x.type(2.0**-1022))
        emit.store(at, first, build.select(is_tiny, x.type(0), raised))

    in_chains(emit, emit.length(kinds[0], values), 64, visit)
