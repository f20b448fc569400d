"""The innermost loop of the sparse product, on a vector of 16 columns.

numba does not vectorise a loop this short, and would keep the sums in memory. Hence the explicit vectors.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16


@intrinsic
def sum_row(_: Any, indices: Any, score: Any, weight: Any, dense: Any, use: Any, out: Any) -> Any:
    """Set ``out`` to the sum of ``(e * use[0] + v * use[1] + e * e * use[2]) * dense[i]`` over the entries i, e, v.

    ``indices`` is int32 and the rest float32, all contiguous. ``out`` and the rows of ``dense`` and ``use`` have
    `LANES` values. Nothing is checked.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        arrays = [context.make_array(kind)(context, builder, x) for kind, x in zip(signature.args, values, strict=True)]
        indices, score, weight, dense, use, out = (array.data for array in arrays)
        vector, whole = ir.VectorType(ir.FloatType(), LANES), ir.IntType(64)
        zeros, first = ir.Constant(vector, None), ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)

        def row(data: Any, number: Any) -> Any:
            start = builder.gep(data, [builder.mul(number, whole(LANES))])
            return builder.bitcast(start, vector.as_pointer())

        def repeated(data: Any, entry: Any) -> Any:
            value = builder.insert_element(zeros, builder.load(builder.gep(data, [entry])), whole(0))
            return builder.shuffle_vector(value, zeros, first)

        by_score, by_weight, by_square = (builder.load(row(use, whole(number)), align=4) for number in range(3))
        total = cgutils.alloca_once_value(builder, zeros)
        with cgutils.for_range(builder, arrays[0].nitems) as loop:
            e, v = repeated(score, loop.index), repeated(weight, loop.index)
            factor = builder.fmul(e, builder.fadd(by_score, builder.fmul(e, by_square)))
            factor = builder.fadd(factor, builder.fmul(v, by_weight))
            column = builder.sext(builder.load(builder.gep(indices, [loop.index])), whole)
            term = builder.fmul(factor, builder.load(row(dense, column), align=4))
            builder.store(builder.fadd(builder.load(total), term), total)
        builder.store(builder.load(total), row(out, whole(0)), align=4)

    expected = [(types.int32, 1), (types.float32, 1), (types.float32, 1), (types.float32, 2), (types.float32, 2)]
    given = (indices, score, weight, dense, use, out)
    if [(x.dtype, x.ndim, x.layout) for x in given] != [(*x, "C") for x in (*expected, (types.float32, 1))]:
        return None
    return types.void(*given), generate
