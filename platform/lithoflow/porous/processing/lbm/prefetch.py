"""A numba intrinsic for the processor's prefetch instruction, which numba does not expose."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

FLOATS_PER_LINE = 16
"""The number of float32 values in a 64-byte cache line."""

# The arguments of llvm.prefetch.
_READ_ACCESS = 0
_MAX_LOCALITY = 3
_DATA_CACHE = 1


@intrinsic
def _prefetch(_typing_context: Any, array_type: Any, index_type: Any) -> Any:
    def generate_code(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        array, index = arguments
        data = context.make_array(array_type)(context, builder, array).data
        element = builder.gep(data, [context.cast(builder, index, index_type, types.intp)])
        pointer = builder.bitcast(element, cgutils.voidptr_t)

        int32 = ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [pointer.type, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(
            function, [pointer, int32(_READ_ACCESS), int32(_MAX_LOCALITY), int32(_DATA_CACHE)]
        )

    return types.void(array_type, index_type), generate_code


prefetch: Any = _prefetch
"""``prefetch(array, index)``, in a kernel. An index out of bounds causes no fault."""
