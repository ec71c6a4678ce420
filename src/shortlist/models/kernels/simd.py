"""Sixteen floats as one value inside a Numba kernel, with `+`, `-`, `*` and `/`.

Numba vectorises a loop over a factor well only if the rank is a constant, which would mean compiling
for every rank. With these, one kernel serves any rank padded to whole lanes. LLVM splits the value
to fit the processor's registers. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FUSE = ("contract",)
_intrinsic: Callable[[Any], Any] = extending.intrinsic  # callers omit the first parameter, which mypy cannot know


def aligned_zeros(rows: int, columns: int) -> np.ndarray:
    """A float32 matrix with at least so many columns, whose rows are whole lanes that start on a cache line."""
    width = -(-columns // LANES) * LANES
    memory = np.zeros(rows * width + LANES, np.float32)
    skip = -memory.ctypes.data // 4 % LANES
    return memory[skip : skip + rows * width].reshape(rows, width)


def padded(matrix: np.ndarray) -> np.ndarray:
    """A copy laid out as `aligned_zeros` describes."""
    copy = aligned_zeros(*matrix.shape)
    copy[:, : matrix.shape[1]] = matrix
    return copy


class LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes = LanesType()


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _is_matrix(kind: Any) -> bool:
    return isinstance(kind, types.Array) and (kind.dtype, kind.ndim, kind.layout) == (types.float32, 2, "C")


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = signature.args[0]
    matrix = context.make_array(kind)(context, builder, values[0])
    place = [context.cast(builder, values[at], signature.args[at], types.intp) for at in (1, 2)]
    return builder.bitcast(cgutils.get_item_pointer(context, builder, kind, matrix, place), _VECTOR.as_pointer())


def _reduce(builder: Any, name: str, *values: Any) -> Any:
    kind = ir.FunctionType(ir.FloatType(), [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.{name}.v{LANES}f32")
    return builder.call(function, values, fastmath=("reassoc",))


@_intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """`matrix[row, column : column + LANES]`"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4, typ=_VECTOR)

    return (_lanes(matrix, row, column), emit) if _is_matrix(matrix) else None


@_intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, lanes: Any) -> Any:
    """`matrix[row, column : column + LANES] = lanes`"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[3], _address(context, builder, signature, values), align=4)

    return (types.none(matrix, row, column, lanes), emit) if _is_matrix(matrix) else None


@_intrinsic
def prefetch(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Start to bring into the cache what `load` will be asked for."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, flag = _address(context, builder, signature, values), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, flag(0), flag(3), flag(1)])  # to read, keep close, as data

    return (types.none(matrix, row, column), emit) if _is_matrix(matrix) else None


@_intrinsic
def splat(_: Any, number: Any) -> Any:
    """The same number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = context.cast(builder, values[0], signature.args[0], types.float32)
        first = builder.insert_element(_VECTOR(ir.Undefined), value, ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _lanes(number), emit


@_intrinsic
def total(_: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _reduce(builder, "fadd", ir.FloatType()(-0.0), values[0])

    return types.float32(lanes), emit


@_intrinsic
def reaching(_: Any, lanes: Any, floors: Any) -> Any:
    """A bit for each lane that is at or above its floor, which NaN never is."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">=", *values), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(lanes, floors), emit


@_intrinsic
def first_lane(_: Any, bits: Any) -> Any:
    """The lowest lane among those that `reaching` found, of which there must be one."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.int64), emit


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    @_intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return getattr(builder, instruction)(*values, flags=_FUSE)

        return _lanes(left, right), emit

    @overload(operation)
    def choose(left, right):  # type: ignore[no-untyped-def]  # Numba wants the same signature as the lambda
        return (lambda left, right: apply(left, right)) if left == right == _lanes else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
