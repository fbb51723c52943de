"""Rows of four floats as vectors of `blur3d.simd`, for stereo and for voxels."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function

from blur3d import simd
from blur3d.simd import inlined, lane


@inlined
def load(array: np.ndarray, row: int) -> Any:
    """A row of a contiguous (n, 4) float32 array."""
    return simd.load(array, 4 * np.intp(row), 4)


@inlined
def dot(a: Any, b: Any) -> Any:
    product = a * b
    return (lane(product, 0) + lane(product, 1)) + (lane(product, 2) + lane(product, 3))


def _address(context: Any, builder: Any, signature: Any, values: Any, kind: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), kind.as_pointer())


@simd.intrinsic
def load_bytes(_: Any, array: Any, index: Any) -> Any:
    """Eight bytes of a contiguous array from `index` on, as floats."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values, ir.VectorType(ir.IntType(8), 8))
        return builder.uitofp(builder.load(address, align=1), signature.return_type.llvm)

    return simd.Vector(8)(array, types.intp), emit


@simd.intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Starts to bring an element of a contiguous array into the cache."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, word = _address(context, builder, signature, values, ir.IntType(8)), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        callee = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(callee, [address, word(0), word(3), word(1)])

    return types.void(array, types.intp), emit
