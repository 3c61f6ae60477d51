"""Writing vector code as LLVM IR, for the loops that the compiler does not vectorise well."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastclf.kernels.cpu import PATH

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
F32, F64 = ir.FloatType(), ir.DoubleType()

Value = Any  # an llvmlite value: a scalar or a vector


def _suffix(kind: ir.Type) -> str:
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{kind.element.intrinsic_name}"
    return str(kind.intrinsic_name)


def like(value: Value, element: ir.Type) -> ir.Type:
    """The type with `value`'s number of lanes and another element."""
    is_vector = isinstance(value.type, ir.VectorType)
    return ir.VectorType(element, value.type.count) if is_vector else element


class Emitter:
    """llvmlite's builder, with the few operations that it lacks."""

    def __init__(self, context: Any, builder: ir.IRBuilder) -> None:
        self.context = context
        self.ir = builder

    def array(self, kind: types.Array, value: Value) -> Any:
        return self.context.make_array(kind)(self.context, self.ir, value)

    def address(self, kind: types.Array, value: Value, *index: Value) -> Value:
        """The address of an element; omitted trailing indices are 0."""
        full = [*index, *[I64(0)] * (kind.ndim - len(index))]
        return cgutils.get_item_pointer(self.context, self.ir, kind, self.array(kind, value), full)

    def length(self, kind: types.Array, value: Value) -> Value:
        return self.ir.extract_value(self.array(kind, value).shape, 0)

    def _pointer(self, address: Value, offset: Value | int, kind: ir.Type) -> Value:
        offset = I64(offset) if isinstance(offset, int) else offset
        return self.ir.bitcast(self.ir.gep(address, [offset]), kind.as_pointer())

    def load(self, address: Value, offset: Value | int, kind: ir.Type) -> Value:
        return self.ir.load(self._pointer(address, offset, kind), align=1)

    def store(self, address: Value, offset: Value | int, value: Value) -> None:
        if isinstance(value, ir.SelectInstr) and isinstance(value.type, ir.VectorType):
            # Or LLVM makes it a masked store, which takes 20 times as long on AMD's AVX2.
            floats = like(value, F32 if value.type.element in (F32, I32) else F64)
            value = self.math("arithmetic.fence", self.ir.bitcast(value, floats))
        self.ir.store(value, self._pointer(address, offset, value.type), align=1)

    def prefetch(self, address: Value, offset: Value) -> None:
        line = self._pointer(address, offset, I8)
        self.call("llvm.prefetch.p0", ir.VoidType(), line, I32(0), I32(3), I32(1))

    def pick(self, vector: Value, lanes: Sequence[int]) -> Value:
        return self.ir.shuffle_vector(vector, vector, ir.VectorType(I32, len(lanes))(list(lanes)))

    def splat(self, scalar: Value, lanes: int) -> Value:
        single = self.ir.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, I32(0))
        return self.pick(single, [0] * lanes)

    def call(self, name: str, result: ir.Type, *arguments: Value) -> Value:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.ir.module, signature, name)
        return self.ir.call(function, arguments)

    def math(self, name: str, *arguments: Value) -> Value:
        """One of LLVM's lane-wise intrinsics, such as fabs."""
        kind = arguments[0].type
        return self.call(f"llvm.{name}.{_suffix(kind)}", kind, *arguments)

    def larger(self, a: Value, b: Value) -> Value:
        return self.ir.select(self.ir.fcmp_ordered(">", a, b), a, b)

    def halve(self, vector: Value, combine: Callable[[Value, Value], Value]) -> Value:
        """Combine all lanes into one scalar, in a fixed order."""
        while (count := vector.type.count) > 1:
            vector = combine(
                self.pick(vector, range(count // 2)), self.pick(vector, range(count // 2, count))
            )
        return self.ir.extract_element(vector, I32(0))

    def groups(self, vector: Value, size: int, combine: Callable[[Value, Value], Value]) -> Value:
        """Combine each run of `size` neighbouring lanes."""
        total = self.pick(vector, range(0, vector.type.count, size))
        for lane in range(1, size):
            total = combine(total, self.pick(vector, range(lane, vector.type.count, size)))
        return total

    def word_dot(self, a: Value, b: Value) -> Value:
        """Multiply 16-bit lanes and add neighbouring products into 32-bit lanes."""
        if PATH.word_dot:
            return self.call(PATH.word_dot, ir.VectorType(I32, a.type.count // 2), a, b)
        wide = like(a, I32)
        products = self.ir.mul(self.ir.sext(a, wide), self.ir.sext(b, wide))
        return self.groups(products, 2, self.ir.add)

    def fold(
        self,
        start: Value,
        stop: Value,
        stride: int,
        initial: Sequence[Value],
        update: Callable[[Value, list[Value]], Sequence[Value]],
    ) -> list[Value]:
        """Loop over range(start, stop, stride), carrying values in registers."""
        slots = [cgutils.alloca_once_value(self.ir, value) for value in initial]
        with cgutils.for_range_slice(self.ir, start, stop, I64(stride)) as (index, _):
            updated = update(index, [self.ir.load(slot) for slot in slots])
            for slot, value in zip(slots, updated, strict=True):
                self.ir.store(value, slot)
        return [self.ir.load(slot) for slot in slots]


def emitted(result: Any) -> Callable[[Callable[..., Value]], Any]:
    """Make `body(emitter, types, *values)` a function that Numba kernels can call."""

    def decorate(body: Callable[..., Value]) -> Any:
        def typer(_context: Any, *kinds: Any) -> Any:
            kinds = tuple(types.unliteral(kind) for kind in kinds)

            def generate(context: Any, builder: Any, _signature: Any, packed: Any) -> Value:
                values = cgutils.unpack_tuple(builder, packed[0])
                value = body(Emitter(context, builder), kinds, *values)
                return context.get_dummy_value() if value is None else value

            return result(types.StarArgTuple.from_types(kinds)), generate

        typer.__name__ = body.__name__
        return intrinsic(typer)

    return decorate


@emitted(types.int64)
def lowest_bit(emit: Emitter, _kinds: Any, mask: Value) -> Value:
    """The position of the lowest set bit of an int64 that is not 0."""
    return emit.ir.cttz(mask, ir.IntType(1)(1))


@emitted(types.float64)
def kept_if(emit: Emitter, _kinds: Any, value: Value, is_kept: Value) -> Value:
    """A float64, or 0. LLVM would make a choice between floats a branch."""
    mask = emit.ir.neg(emit.ir.zext(is_kept, I64))
    mask = emit.math("arithmetic.fence", emit.ir.bitcast(mask, F64))
    return emit.ir.bitcast(emit.ir.and_(*(emit.ir.bitcast(v, I64) for v in (value, mask))), F64)


@intrinsic
def as_matrix(_context: Any, cells: Any, _start: Any, _rows: Any, _columns: Any) -> Any:
    """A C-ordered view of a flat array, unchecked."""
    kind = cells.copy(ndim=2)

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Value:
        emit, size = Emitter(context, builder), I64(cells.dtype.bitwidth // 8)
        matrix, (_, start, rows, columns) = context.make_array(kind)(context, builder), values
        data, strides = emit.address(cells, values[0], start), [builder.mul(columns, size), size]
        layout = {"shape": [rows, columns], "strides": strides, "itemsize": size}
        context.populate_array(matrix, data=data, meminfo=None, **layout)
        return matrix._getvalue()

    return kind(cells, types.int64, types.int64, types.int64), generate


def _chooser(operator: str) -> Any:
    def typer(_context: Any, a: Any, b: Any) -> Any:
        kind = _context.unify_types(types.unliteral(a), types.unliteral(b))

        def generate(_context: Any, builder: Any, _signature: Any, pair: Any) -> Value:
            compare = builder.fcmp_ordered if kind in types.real_domain else builder.icmp_signed
            return builder.select(compare(operator, *pair), *pair)

        return kind(kind, kind), generate

    return intrinsic(typer)


# One instruction each, and b where either is NaN. Numba compiles min and max for each signature.
smaller, larger = _chooser("<"), _chooser(">")
