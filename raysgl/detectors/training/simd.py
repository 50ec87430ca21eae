"""A strip of float32 values that Numba code keeps in vector registers.

Numba vectorises an innermost loop, but cannot hold sums in registers across one. LLVM splits a strip
into whatever registers the processor has.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

WIDE = bool(binding.get_host_cpu_features().get("avx512f"))  # 32 registers of 16 values
STRIP = 64 if WIDE else 16  # four strips and their operands must fit in the registers
_VECTOR = ir.VectorType(ir.FloatType(), STRIP)
Lowering = tuple[Any, Callable[..., Any]]


class _Strip(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Strip")


@register_model(_Strip)
class _StripModel(models.PrimitiveModel):
    def __init__(self, manager: Any, strip: _Strip) -> None:
        super().__init__(manager, strip, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    index = [context.cast(builder, args[i], signature.args[i], types.intp) for i in (1, 2)]
    return builder.bitcast(
        cgutils.get_item_pointer(context, builder, signature.args[0], array, index), _VECTOR.as_pointer()
    )


@intrinsic
def zeros(typing: Any) -> Lowering:
    return _Strip()(), lambda *_: ir.Constant(_VECTOR, None)


@intrinsic
def load(typing: Any, matrix: Any, row: Any, column: Any) -> Lowering:
    """matrix[row, column : column + STRIP]"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), typ=_VECTOR, align=4)

    return _Strip()(matrix, row, column), emit


@intrinsic
def store(typing: Any, matrix: Any, row: Any, column: Any, strip: Any) -> Lowering:
    """matrix[row, column : column + STRIP] = strip"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[3], _address(context, builder, signature, args), align=4)

    return types.void(matrix, row, column, strip), emit


@intrinsic
def add_scaled(typing: Any, total: Any, factor: Any, strip: Any) -> Lowering:
    """total + factor · strip"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(ir.Constant(_VECTOR, None), args[1], ir.IntType(32)(0))
        spread = builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), STRIP), None))
        return builder.fadd(args[0], builder.fmul(spread, args[2], flags=["contract"]), flags=["contract"])

    return _Strip()(total, types.float32, strip), emit
