"""Short vectors for Numba, which on its own vectorises none of our loops.

A `Vector` lowers to a generic LLVM vector, so it becomes AVX2, AVX-512 or NEON as the processor
allows. Arithmetic and comparisons work lane by lane, and a scalar stands for all lanes. Loads
and stores index the flat data of a contiguous float32 array, and check no bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, extending, njit, types
from numba.core.cgutils import get_or_insert_function
from numba.core.codegen import get_host_cpu_features
from numba.extending import lower_builtin, models, register_model, type_callable

from blur3d.compiling import OPTIONS

LANES = 16
_FEATURES = (
    get_host_cpu_features()
    if vars(config)["CPU_FEATURES"] is None
    else vars(config)["CPU_FEATURES"]
)
WIDTH = LANES if "+avx512f" in _FEATURES else 8
"""The lanes of one register. A loop that holds many vectors spills if they are wider."""

inlined: Callable[..., Any] = njit(forceinline=True, **OPTIONS)
intrinsic: Callable[..., Any] = extending.intrinsic

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)


class Vector(types.Type):
    """`lanes` float32 values, or as many booleans."""

    def __init__(self, lanes: int, *, mask: bool = False) -> None:
        self.lanes = lanes
        self.llvm = ir.VectorType(ir.IntType(1) if mask else _FLOAT, lanes)
        super().__init__(f"Vector({self.llvm})")


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT, len(order))(order))


def _widened(context: Any, builder: Any, value: Any, kind: Any, lanes: int) -> Any:
    if isinstance(kind, Vector):
        return value
    scalar = context.cast(builder, value, kind, types.float32)
    single = builder.insert_element(ir.VectorType(_FLOAT, 1)(ir.Undefined), scalar, _INT(0))
    return _shuffle(builder, single, single, [0] * lanes)


def _lanewise(name: Any, arity: int, emit: Callable[..., Any], *, mask: bool = False) -> Any:
    """Teaches Numba that `name`, given at least one vector, is `emit` on each lane."""

    def result(*kinds: Any) -> Vector | None:
        lanes = {kind.lanes for kind in kinds if isinstance(kind, Vector)}
        return Vector(lanes.pop(), mask=mask) if len(lanes) == 1 else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = signature.return_type.lanes
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_widened(context, builder, *pair, lanes) for pair in pairs))

    typers: list[Any] = [
        lambda a: result(a),
        lambda a, b: result(a, b),
        lambda a, b, c: result(a, b, c),
    ]
    type_callable(name)(lambda context: typers[arity - 1])
    lower_builtin(name, Vector, *[types.Any] * (arity - 1))(lower)
    if arity == 2:
        lower_builtin(name, types.Number, Vector)(lower)
    return name


def _function(arity: int, emit: Callable[..., Any]) -> Callable[..., Any]:
    return _lanewise(lambda *values: None, arity, emit)


def _call(name: str) -> Callable[..., Any]:
    def emit(builder: Any, value: Any, *more: Any) -> Any:
        kind = ir.FunctionType(value.type, [value.type] * (1 + len(more)))
        callee = get_or_insert_function(builder.module, kind, f"llvm.{name}.v{value.type.count}f32")
        return builder.call(callee, [value, *more])

    return emit


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"])


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(sign, a, b)


def _winner(sign: str) -> Callable[..., Any]:
    """The first value if it wins the comparison, else the second: so NaN gives the second."""
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(sign, a, b), a, b)


for _name, _opcode in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _lanewise(getattr(operator, _name), 2, _arithmetic(_opcode))
    _lanewise(getattr(operator, f"i{_name}"), 2, _arithmetic(_opcode))
_lanewise(operator.lt, 2, _comparison("<"), mask=True)
_lanewise(operator.gt, 2, _comparison(">"), mask=True)
_lanewise(operator.eq, 2, _comparison("=="), mask=True)

minimum = _function(2, _winner("<"))
maximum = _function(2, _winner(">"))
where = _function(3, lambda builder, mask, a, b: builder.select(mask, a, b))
fused = _function(3, _call("fmuladd"))
"""a·b + c, where it matters which product is not rounded."""
floor = _function(1, _call("floor"))
sqrt = _function(1, _call("sqrt"))
absolute = _function(1, _call("fabs"))


def _is_flat(array: Any) -> bool:
    return array.dtype == types.float32 and array.layout == "C"


def _pointer(context: Any, builder: Any, kind: Any, array: Any, index: Any, lanes: int) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(_FLOAT, lanes)
    return builder.bitcast(builder.gep(data, [index], inbounds=True), vector.as_pointer())


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """`lanes` floats from `index` on."""
    vector = Vector(lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(
            _pointer(context, builder, array, values[0], values[1], vector.lanes), align=4
        )

    return (vector(array, types.intp, lanes), emit) if _is_flat(array) else None


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Writes from `index` on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _pointer(context, builder, array, values[0], values[1], vector.lanes)
        builder.store(values[2], pointer, align=4)

    return (types.void(array, types.intp, vector), emit) if _is_flat(array) else None


@intrinsic(prefer_literal=True)
def copy(_: Any, source: Any, start: Any, target: Any, index: Any, count: Any) -> Any:
    """Moves `count` items between two contiguous arrays of any one type."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = ir.VectorType(context.get_data_type(source.dtype), count.literal_value)
        places = [
            builder.bitcast(
                builder.gep(context.make_array(kind)(context, builder, array).data, [at]),
                vector.as_pointer(),
            )
            for kind, array, at in ((source, *values[:2]), (target, *values[2:4]))
        ]
        builder.store(builder.load(places[0], align=1), places[1], align=1)

    return types.void(source, types.intp, target, types.intp, count), emit


@intrinsic
def pack(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Four numbers as one vector."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = signature.return_type.llvm(ir.Undefined)
        for index, value in enumerate(values):
            vector = builder.insert_element(vector, value, _INT(index))
        return vector

    return Vector(4)(*[types.float32] * 4), emit


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    """One lane's value."""
    return types.float32(vector, types.intp), lambda _, b, __, values: b.extract_element(*values)


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """A mask as an integer whose lowest bit is the first lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), emit


@intrinsic
def first_bit(_: Any, number: Any) -> Any:
    """The place of the lowest bit that is set."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(True))

    return types.int64(types.int64), emit


def shuffle(*order: int) -> Callable[..., Any]:
    """A function that picks these lanes from two vectors laid end to end."""

    @intrinsic
    def pick(_: Any, first: Any, second: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return _shuffle(builder, values[0], values[1], list(order))

        return Vector(len(order))(first, second), emit

    return pick


@intrinsic(prefer_literal=True)
def ramp(_: Any, lanes: Any) -> Any:
    """0, 1, 2, …"""
    vector = Vector(lanes.literal_value)
    return vector(lanes), lambda *_: vector.llvm([float(i) for i in range(vector.lanes)])


def _reduction(emit_pair: Callable[..., Any]) -> Callable[..., Any]:
    @intrinsic
    def reduce(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            (value,) = values
            while (half := value.type.count // 2) > 0:
                low, high = (list(range(start, start + half)) for start in (0, half))
                value = emit_pair(
                    builder, *(_shuffle(builder, value, value, h) for h in (low, high))
                )
            return builder.extract_element(value, _INT(0))

        return types.float32(vector), emit

    return reduce


smallest = _reduction(_winner("<"))
largest = _reduction(_winner(">"))
total = _reduction(_arithmetic("fadd"))


@intrinsic(prefer_literal=True)
def splat(_: Any, value: Any, lanes: Any) -> Any:
    """The same value in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _widened(context, builder, values[0], value, lanes.literal_value)

    return Vector(lanes.literal_value)(value, lanes), emit
