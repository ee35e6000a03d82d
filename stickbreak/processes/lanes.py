"""Several numbers that compiled code treats as one: a processor's vector register.

Numba vectorises long loops, but a loop over 20 topics or columns is over before that pays.
``Lanes`` is eight float32 numbers and ``Doubles`` four float64. Each takes ``+ - * /`` with itself
or a number, so a kernel states its formula several entries at a time. LLVM lowers it to whatever
the processor has, and no sum is reordered. Nothing here checks an index: rows are ``padded`` to
whole lanes.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_jitable,
    register_model,
    type_callable,
)

from stickbreak.processes.compiled import Array, compiled

LANES, DOUBLES = 8, 4

_INT = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(_INT, LANES)

#: For small helpers of hot loops. They allocate nothing, so they need not count references.
inlined = compiled(forceinline=True, _nrt=False, no_cpython_wrapper=True)


@register_jitable
def padded(length: Any, lanes: int = LANES) -> Any:
    """Return the width of a row of this length, or of each row, in whole lanes."""
    return -(-length // lanes) * lanes


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float32) -> Array:
    """Return zeros that start on a cache line, so that no load straddles two."""
    n_bytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.zeros(n_bytes + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + n_bytes].view(dtype).reshape(shape)


def widened(array: Array, width: int, dtype: type = np.float32) -> Array:
    """Return an aligned copy whose last axis is filled with zeros up to ``width``."""
    wide = aligned_zeros((*array.shape[:-1], width), dtype)
    wide[..., : array.shape[-1]] = array
    return wide


class _LanesType(types.Type):
    def __init__(self, number: Any, vector: Any) -> None:
        self.number, self.vector = number, vector
        super().__init__(name=f"Lanes({number})")


Lanes = _LanesType(types.f4, _FLOATS)
Doubles = _LanesType(types.f8, ir.VectorType(ir.DoubleType(), DOUBLES))
#: What an array of each type is loaded as.
_LOADED = {types.f4: Lanes, types.i4: Lanes, types.f8: Doubles}


def _lanes_among(kinds: Any, default: Any = None) -> Any:
    return next((kind for kind in kinds if isinstance(kind, _LanesType)), default)


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, numba_type.vector)


class _Code:
    """The arguments of one operation, and the LLVM builder that its instructions go to."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder = context, builder
        self.types, self.values = signature.args, values

    def cast(self, position: int, to: Any) -> Any:
        return self.context.cast(self.builder, self.values[position], self.types[position], to)

    def lanes(self, position: int) -> Any:
        """Return an argument as lanes, repeating it if it is a number."""
        kind = _lanes_among(self.types, Lanes)
        if self.types[position] == kind:
            return self.values[position]
        number = self.cast(position, kind.number)
        first = self.builder.insert_element(kind.vector(None), number, _INT(0))
        return self.shuffle(first, [0] * kind.vector.count)

    def shuffle(self, lanes: Any, order: list[int], more: Any = None) -> Any:
        """Return the lanes in another order. Past them come those of ``more``, or zeros."""
        positions = ir.VectorType(_INT, len(order))(order)
        return self.builder.shuffle_vector(lanes, more or lanes.type(None), positions)

    def address(self, index: Any = None) -> Any:
        """Return the address of an entry of argument 0, by default the one at argument 1."""
        array = self.context.make_array(self.types[0])(self.context, self.builder, self.values[0])
        if index is None:
            whole = self.cast(1, types.UniTuple(types.intp, self.types[0].ndim))
            index = cgutils.unpack_tuple(self.builder, whole)
        return cgutils.get_item_pointer(self.context, self.builder, self.types[0], array, index)

    def indicator(self, relation: str) -> Any:
        holds = self.builder.fcmp_ordered(relation, self.lanes(0), self.lanes(1))
        return self.builder.select(holds, _FLOATS([1.0] * LANES), _FLOATS(None))


def _operation(result: Any, *arguments: Any) -> Callable[[Callable[[_Code], Any]], Any]:
    """Turn a function that emits an operation into the pair that numba's ``intrinsic`` wants."""
    return lambda emit: (result(*arguments), lambda *parts: emit(_Code(*parts)))


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """Return the lanes of a float32, int32 or float64 C array, from the tuple ``index`` on."""
    if array.layout != "C" or array.dtype not in _LOADED:
        return None

    @_operation(_LOADED[array.dtype], array, index)
    def emit(code: _Code) -> Any:
        kind = _INTS if array.dtype == types.i4 else _LOADED[array.dtype].vector
        values = code.builder.load(code.builder.bitcast(code.address(), kind.as_pointer()), align=4)
        return code.builder.sitofp(values, _FLOATS) if kind is _INTS else values

    return emit


@intrinsic
def store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write lanes to such an array, from the tuple ``index`` on."""

    @_operation(types.void, array, index, lanes)
    def emit(code: _Code) -> None:
        builder = code.builder
        values = builder.fptosi(code.lanes(2), _INTS) if array.dtype == types.i4 else code.lanes(2)
        builder.store(values, builder.bitcast(code.address(), values.type.as_pointer()), align=4)

    fits = _LOADED.get(array.dtype) == _lanes_among([lanes], Lanes)
    return emit if array.layout == "C" and fits else None


@intrinsic
def gather(typing: Any, vector: Any, positions: Any, start: Any, offset: Any) -> Any:
    """Return ``vector[positions[start : start + 8] + offset]``, for float32 and int32 vectors."""

    @_operation(Lanes, vector, positions, start, offset)
    def emit(code: _Code) -> Any:
        builder, lanes = code.builder, _FLOATS(None)
        first = code.context.make_array(positions)(code.context, builder, code.values[1]).data
        first = builder.gep(first, [code.cast(2, types.intp)])
        for lane in range(LANES):
            position = builder.sext(builder.load(builder.gep(first, [_INT(lane)])), cgutils.intp_t)
            value = builder.load(code.address([builder.add(position, code.cast(3, types.intp))]))
            lanes = builder.insert_element(lanes, value, _INT(lane))
        return lanes

    return emit if (vector.dtype, positions.dtype) == (types.f4, types.i4) else None


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start fetching an entry from memory, without waiting for it."""

    @_operation(types.void, array, index)
    def emit(code: _Code) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(code.builder.module, kind, "llvm.prefetch.p0")
        place = code.builder.bitcast(code.address(), cgutils.voidptr_t)
        code.builder.call(function, [place, _INT(0), _INT(3), _INT(1)])

    return emit


@intrinsic
def repeat(typing: Any, number: Any) -> Any:
    """Return one number in every lane."""
    return _operation(Lanes, number)(lambda code: code.lanes(0))


@intrinsic
def at_most(typing: Any, left: Any, right: Any) -> Any:
    """Return 1 in the lanes where left ≤ right, and 0 in the others."""
    return _operation(Lanes, left, right)(lambda code: code.indicator("<="))


@intrinsic
def equal(typing: Any, left: Any, right: Any) -> Any:
    """Return 1 in the lanes where left = right, and 0 in the others."""
    return _operation(Lanes, left, right)(lambda code: code.indicator("=="))


@intrinsic
def larger(typing: Any, left: Any, right: Any) -> Any:
    """Return the larger of two numbers, lane by lane."""

    @_operation(Lanes, left, right)
    def emit(code: _Code) -> Any:
        first, second = code.lanes(0), code.lanes(1)
        return code.builder.select(code.builder.fcmp_ordered(">", first, second), first, second)

    return emit


@intrinsic
def spread_sum(typing: Any, lanes: Any) -> Any:
    """Return the sum of the lanes, in every lane."""

    @_operation(lanes, lanes)
    def emit(code: _Code) -> Any:
        sums, count = code.lanes(0), lanes.vector.count
        for bit in (4, 2, 1)[count == DOUBLES :]:
            sums = code.builder.fadd(sums, code.shuffle(sums, [i ^ bit for i in range(count)]))
        return sums

    return emit


@intrinsic
def four_sums(typing: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """Return the sums of four ``Doubles``, one in each lane."""

    @_operation(Doubles, first, second, third, fourth)
    def emit(code: _Code) -> Any:
        def fold(left: Any, right: Any, *orders: list[int]) -> Any:
            return code.builder.fadd(*(code.shuffle(left, order, right) for order in orders))

        low, high = (fold(*code.values[i : i + 2], [0, 4, 2, 6], [1, 5, 3, 7]) for i in (0, 2))
        return fold(low, high, [0, 1, 6, 7], [2, 3, 4, 5])

    return emit


@intrinsic
def sums_before(typing: Any, lanes: Any) -> Any:
    """Return in each lane the sum of the lanes before it."""

    @_operation(Lanes, lanes)
    def emit(code: _Code) -> Any:
        sums = code.shuffle(code.lanes(0), [LANES, *range(LANES - 1)])
        for step in (1, 2, 4):
            shifted = code.shuffle(sums, [LANES] * step + list(range(LANES - step)))
            sums = code.builder.fadd(sums, shifted)
        return sums

    return emit


@intrinsic
def count_positive(typing: Any, lanes: Any) -> Any:
    """Return the number of lanes above zero."""

    @_operation(types.intp, lanes)
    def emit(code: _Code) -> Any:
        positive = code.builder.fcmp_ordered(">", code.lanes(0), _FLOATS(None))
        bits = code.builder.bitcast(positive, ir.IntType(LANES))
        return code.builder.ctpop(code.builder.zext(bits, cgutils.intp_t))

    return emit


@intrinsic
def lane(typing: Any, lanes: Any, position: Any) -> Any:
    """Return the number in one lane."""

    @_operation(lanes.number, lanes, position)
    def emit(code: _Code) -> Any:
        return code.builder.extract_element(code.lanes(0), code.cast(1, types.intp))

    return emit


def _define(function: Callable[..., Any], instruction: str) -> None:
    """Make an arithmetic operator work lane by lane, on two lanes or on lanes and a number."""

    @type_callable(function)
    def result_type(context: Any) -> Callable[..., Any]:
        return lambda left, right: _lanes_among([left, right])

    def emit(*parts: Any) -> Any:
        code = _Code(*parts)
        return getattr(code.builder, instruction)(code.lanes(0), code.lanes(1))

    for kind in (Lanes, Doubles):
        for pair in ((kind, kind), (kind, types.Number), (types.Number, kind)):
            lower_builtin(function, *pair)(emit)


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
