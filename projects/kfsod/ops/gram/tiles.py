"""A 16 x 16 tile as a Numba value, which the compiler keeps in vector registers.

Loops over arrays cannot say that, and run several times slower. Tiles add, subtract, and
multiply by a scalar. Nothing here checks bounds, and the axes read must be contiguous.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

SIDE = 16

_FAST = ("contract",)


class Tile(types.Type):
    def __init__(self, dtype: types.Float) -> None:
        super().__init__(f"Tile({dtype})")
        self.dtype = dtype


@register_model(Tile)
class _Rows(models.PrimitiveModel):
    def __init__(self, manager: Any, tile: Tile) -> None:
        row = ir.VectorType(manager.lookup(tile.dtype).get_value_type(), SIDE)
        super().__init__(manager, tile, ir.ArrayType(row, SIDE))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """``array[index]``, whose shape is (16, 16)."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        places = (_vector_at(context, builder, array, *args, row) for row in range(SIDE))
        return _join(builder, (builder.load(place, align=1) for place in places))

    return Tile(array.dtype)(array, index), emit


@intrinsic
def store(_: Any, array: Any, index: Any, tile: Any) -> Any:
    """``array[index] = tile``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for row, values in enumerate(_split(builder, args[2])):
            builder.store(values, _vector_at(context, builder, array, *args[:2], row), align=1)

    return types.void(array, index, tile), emit


@intrinsic
def outer(_: Any, left: Any, left_index: Any, right: Any, right_index: Any) -> Any:
    """The outer product of the vectors ``left[left_index]`` and ``right[right_index]``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = builder.load(_vector_at(context, builder, right, *args[2:]), align=1)
        factors = _spread(context, builder, left, *args[:2])
        return _join(builder, (builder.fmul(one, vector, flags=_FAST) for one in factors))

    return Tile(left.dtype)(left, left_index, right, right_index), emit


@intrinsic
def add_product(_: Any, target: Any, place: Any, array: Any, index: Any, tile: Any) -> Any:
    """``target[place] += array[index] @ tile``, for two vectors."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        total = _vector_at(context, builder, target, args[0], args[1])
        factors = _spread(context, builder, array, args[2], args[3])
        sums = builder.load(total, align=1)
        for factor, row in zip(factors, _split(builder, args[4]), strict=True):
            sums = builder.fadd(sums, builder.fmul(factor, row, flags=_FAST), flags=_FAST)
        builder.store(sums, total, align=1)

    return types.void(target, place, array, index, tile), emit


@intrinsic
def transpose(_: Any, tile: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # Interleaving the upper rows with the lower ones, four times over, transposes.
        rows, half = _split(builder, args[0]), SIDE // 2
        masks = [_mask(s + k // 2 + k % 2 * SIDE for k in range(SIDE)) for s in (0, half)]
        for _ in range(half.bit_length()):
            pairs = zip(rows[:half], rows[half:], strict=True)
            rows = [builder.shuffle_vector(a, b, mask) for a, b in pairs for mask in masks]
        return _join(builder, rows)

    return tile(tile), emit


def _define(operation: Callable, instruction: str) -> None:
    """Let `operation` take a tile, and another tile or a number."""

    @intrinsic
    def apply(_: Any, tile: Any, other: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            if isinstance(other, Tile):
                others = _split(builder, args[1])
            else:
                others = [_splat(builder, context.cast(builder, args[1], other, tile.dtype))] * SIDE
            pairs = zip(_split(builder, args[0]), others, strict=True)
            combine = getattr(builder, instruction)
            return _join(builder, (combine(a, b, flags=_FAST) for a, b in pairs))

        return tile(tile, other), emit

    overload(operation)(lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, Tile) else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


def _vector_at(context: Any, builder: Any, kind: Any, array: Any, index: Any, *more: int) -> Any:
    """A pointer to the vector ``array[(*index, *more)]``."""
    rest = [context.get_constant(types.intp, number) for number in (*more, 0)]
    indices = cgutils.unpack_tuple(builder, index) + rest
    fields = context.make_array(kind)(context, builder, array)
    first = cgutils.get_item_pointer(context, builder, kind, fields, indices)
    return builder.bitcast(
        first, ir.VectorType(context.get_value_type(kind.dtype), SIDE).as_pointer()
    )


def _spread(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> list[Any]:
    """Each element of the vector ``array[index]``, in all lanes of a vector of its own."""
    vector = _vector_at(context, builder, kind, array, index)
    first = builder.bitcast(vector, context.get_value_type(kind.dtype).as_pointer())
    places = (cgutils.gep_inbounds(builder, first, lane) for lane in range(SIDE))
    return [_splat(builder, builder.load(place)) for place in places]


def _splat(builder: Any, number: Any) -> Any:
    blank = ir.VectorType(number.type, SIDE)(ir.Undefined)
    first = builder.insert_element(blank, number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, blank, _mask([0] * SIDE))


def _mask(lanes: Iterable[int]) -> Any:
    return ir.VectorType(ir.IntType(32), SIDE)(list(lanes))


def _split(builder: Any, tile: Any) -> list[Any]:
    return cgutils.unpack_tuple(builder, tile)


def _join(builder: Any, rows: Iterable[Any]) -> Any:
    return cgutils.pack_array(builder, list(rows))
