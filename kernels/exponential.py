"""An exponential that vectorises, which the C library's does not."""

import math
from typing import Any

from llvmlite import ir
from numba import types

from fastclf.kernels.vectors import F64, I64, Emitter, Value, emitted

_LOWEST, _HIGHEST = -708.0, 709.0
_LN2_HIGH = float.fromhex("0x1.62e42feep-1")  # short, so that its multiples are exact
_LN2_LOW = 1.9082149292705877e-10
_DEGREE = 13  # the next term of the series is below 2**-57
_EXPONENT_IN_LOW_BITS = 2.0**52 + 1023


@emitted(types.float64)
def exp(emit: Emitter, _kinds: Any, x: Value) -> Value:
    """e ** x of a float64, within two units in the last place; 0 below -708, inf above 709."""
    build: ir.IRBuilder = emit.ir
    twos = emit.math("rint", build.fmul(x, F64(1 / math.log(2))))
    rest = emit.math("fmuladd", twos, F64(-_LN2_HIGH), x)
    rest = emit.math("fmuladd", twos, F64(-_LN2_LOW), rest)
    series = F64(1 / math.factorial(_DEGREE))
    for power in range(_DEGREE - 1, -1, -1):
        series = emit.math("fmuladd", series, rest, F64(1 / math.factorial(power)))
    bits = build.shl(build.bitcast(build.fadd(twos, F64(_EXPONENT_IN_LOW_BITS)), I64), I64(52))
    result = build.fmul(series, build.bitcast(bits, F64))
    result = build.select(build.fcmp_ordered("<", x, F64(_LOWEST)), F64(0), result)
    return build.select(build.fcmp_ordered(">", x, F64(_HIGHEST)), F64(math.inf), result)
