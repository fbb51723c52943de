"""Four floats in one register, for Numba. A voxel (log-density, R, G, B) is one such value.

Numba does not vectorise across four channels by itself. `+`, `-`, `*` and `/` work between two
of these values, or with a number on either side.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

kernel = njit(cache=True, nogil=True, fastmath=True, error_model="numpy", _nrt=False)
"""For loops that allocate nothing, and so need no reference counts."""
inline = njit(forceinline=True, fastmath=True, error_model="numpy", _nrt=False)

_VECTOR = ir.VectorType(ir.FloatType(), 4)
_INDEX = ir.IntType(32)


class _Float4(types.Type):
    def __init__(self) -> None:
        super().__init__(name="blur3d.float4")


_float4 = _Float4()


@register_model(_Float4)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _gather(context: Any, builder: Any, values: Any, kinds: Any) -> Any:
    vector = ir.Constant(_VECTOR, ir.Undefined)
    for index, (value, kind) in enumerate(zip(values, kinds, strict=True)):
        single = context.cast(builder, value, kind, types.float32)
        vector = builder.insert_element(vector, single, _INDEX(index))
    return vector


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    row = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(array.data, _VECTOR.as_pointer()), [row])


def _holds_rows(array: Any) -> bool:
    return array.dtype == types.float32 and array.layout == "C"


def _define(function: Any, instruction: str) -> None:
    @type_callable(function)
    def infer(_: Any) -> Any:
        return lambda a, b: _float4 if _float4 in (a, b) else None

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b = (
            value if kind == _float4 else _gather(context, builder, [value] * 4, [kind] * 4)
            for value, kind in zip(arguments, signature.args, strict=True)
        )
        return getattr(builder, instruction)(a, b, flags=["contract"])

    for pair in [(_Float4, _Float4), (_Float4, types.Number), (types.Number, _Float4)]:
        lower_builtin(function, *pair)(lower)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@intrinsic
def pack(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Four numbers as one value."""
    return _float4(a, b, c, d), lambda context, builder, signature, arguments: _gather(
        context, builder, arguments, signature.args
    )


@intrinsic
def part(_: Any, vector: Any, index: Any) -> Any:
    """One of the four numbers."""
    return types.float32(vector, index), lambda _, builder, __, arguments: builder.extract_element(
        *arguments
    )


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """A row of a contiguous (n, 4) float32 array."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return (_float4(array, row), lower) if _holds_rows(array) else None


@intrinsic
def store(_: Any, array: Any, row: Any, vector: Any) -> Any:
    """Overwrites a row of a contiguous (n, 4) float32 array."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)
        return context.get_dummy_value()

    return (types.none(array, row, vector), lower) if _holds_rows(array) else None


def _call(builder: Any, name: str, *arguments: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(arguments))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v4f32")
    return builder.call(function, arguments)


@intrinsic
def sqrt(_: Any, vector: Any) -> Any:
    """The root of each number."""
    return _float4(vector), lambda _, builder, __, arguments: _call(builder, "sqrt", *arguments)


@intrinsic
def clip(_: Any, vector: Any, low: Any, high: Any) -> Any:
    """Each number, held between its bounds."""

    def lower(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return _call(builder, "minnum", _call(builder, "maxnum", *arguments[:2]), arguments[2])

    return _float4(vector, low, high), lower


@inline
def dot(a: Any, b: Any) -> Any:
    product = a * b
    return (part(product, 0) + part(product, 1)) + (part(product, 2) + part(product, 3))
