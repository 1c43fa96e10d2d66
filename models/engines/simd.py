"""A numba SIMD type that holds one float32 from each of 64 examples.

Auto-vectorisation keeps such sums in memory and checks every short loop for aliasing, which costs more than
the arithmetic of a small network. Explicit vectors also fix the summation order.
Vectors support + - * / with each other and with scalars. No function here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 64  # half of AVX2's registers, which leaves room for a second operand
ACCUMULATOR_WIDTH = 8  # floats in one register

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_ACCUMULATOR = ir.VectorType(ir.FloatType(), ACCUMULATOR_WIDTH)
_INDEX = ir.IntType(32)
_FMA_FLAGS = ["contract"]  # allows fused multiply-add


class _LanesType(types.Type):
    pass


_intrinsic: Callable[[Any], Callable[..., Any]] = intrinsic  # callers omit the typing context
_lanes = _LanesType("lanes")
register_model(_LanesType)(lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _VECTOR))


@_intrinsic
def load(_: Any, table: Any, row: Any) -> Any:
    """Load `row` of `table`, a C-contiguous float32 array with LANES columns."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_get_row_address(context, builder, signature, values, _VECTOR), align=4)

    return _lanes(table, types.intp), emit


@_intrinsic
def store(_: Any, table: Any, row: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _get_row_address(context, builder, signature, values, _VECTOR), align=4)

    return types.none(table, types.intp, lanes), emit


@_intrinsic
def clip(_: Any, lanes: Any, low: Any, high: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value, minimum, maximum = _as_vectors(context, builder, signature, values)
        value = builder.select(builder.fcmp_ordered(">", value, minimum), value, minimum)
        return builder.select(builder.fcmp_ordered("<", value, maximum), value, maximum)

    return _lanes(lanes, low, high), emit


@_intrinsic
def add_products(_: Any, sums: Any, row: Any, left: Any, right: Any) -> Any:
    """Add `left * right` to `sums[row]`, an accumulator. The slow horizontal sum is left to `pop_sum`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _get_row_address(context, builder, signature, values, _ACCUMULATOR)
        accumulator = builder.load(address, align=4)
        for start in range(0, LANES, ACCUMULATOR_WIDTH):
            factors = (_slice_vector(builder, lanes, start, ACCUMULATOR_WIDTH) for lanes in values[2:])
            accumulator = builder.fadd(
                accumulator, builder.fmul(*factors, flags=_FMA_FLAGS), flags=_FMA_FLAGS
            )
        builder.store(accumulator, address, align=4)

    return types.none(sums, types.intp, left, right), emit


@_intrinsic
def pop_sum(_: Any, sums: Any, row: Any) -> Any:
    """Return the horizontal sum of the accumulator `sums[row]`, and reset it to 0."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _get_row_address(context, builder, signature, values, _ACCUMULATOR)
        value, width = builder.load(address, align=4), ACCUMULATOR_WIDTH
        builder.store(_ACCUMULATOR(None), address, align=4)
        while width := width // 2:
            value = builder.fadd(*(_slice_vector(builder, value, start, width) for start in (0, width)))
        return builder.extract_element(value, _INDEX(0))

    return types.float32(sums, types.intp), emit


def _get_row_address(context: Any, builder: Any, signature: Any, values: Any, row_type: Any) -> Any:
    table = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.gep(builder.bitcast(table.data, row_type.as_pointer()), [values[1]], source_etype=row_type)


def _slice_vector(builder: Any, vector: Any, start: int, count: int) -> Any:
    indices = ir.Constant(ir.VectorType(_INDEX, count), list(range(start, start + count)))
    return builder.shuffle_vector(vector, vector, indices)


def _as_vectors(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    def broadcast(value: Any, numba_type: Any) -> Any:
        number = context.cast(builder, value, numba_type, types.float32)
        first_lane = builder.insert_element(_VECTOR(None), number, _INDEX(0))
        return builder.shuffle_vector(first_lane, first_lane, ir.VectorType(_INDEX, LANES)(None))

    return [
        value if numba_type == _lanes else broadcast(value, numba_type)
        for value, numba_type in zip(values, signature.args, strict=True)
    ]


def _register_operator(operation: Any, instruction: str) -> None:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = _as_vectors(context, builder, signature, values)
        return getattr(builder, instruction)(*operands, flags=_FMA_FLAGS)

    type_callable(operation)(lambda _: lambda left, right: _lanes if _lanes in (left, right) else None)
    for operands in ((_lanes, _lanes), (_lanes, types.Number), (types.Number, _lanes)):
        lower_builtin(operation, *operands)(emit)


_register_operator(operator.add, "fadd")
_register_operator(operator.sub, "fsub")
_register_operator(operator.mul, "fmul")
_register_operator(operator.truediv, "fdiv")
