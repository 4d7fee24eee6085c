"""What compiled loops need and Numba does not offer: two instructions, and helpers for free."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import extending, njit, types

AHEAD = 8  # iterations: about the time that a read from memory takes
intrinsic: Any = extending.intrinsic  # its annotations count the typing context as an argument


@intrinsic
def prefetch(_: Any, array: Any, place: Any) -> Any:
    """Start loading `array[place]` into the cache. A place outside the array does no harm."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        number = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        call = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(call, [address, number(0), number(3), number(1)])  # read, keep, data

    return types.void(array, types.int64), generate


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


# For a loop's helper that allocates nothing. Counting references to its arrays, which it is spared,
# would cost more than its work.
inlined = njit(forceinline=True, _nrt=False)  # type: ignore[call-overload]
