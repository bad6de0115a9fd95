"""Products of small matrices, for which a call into BLAS costs more than the arithmetic."""

import numpy as np

from monoloc_kernels.arrays import Float32Array
from monoloc_kernels.jit import kernel
from monoloc_kernels.simd import LANE_COUNT, broadcast, load, load_broadcast, store


@kernel
def multiply_matrices(left: Float32Array, right: Float32Array) -> Float32Array:
    """Return `left @ right`. Both are C-contiguous, and `right` has a multiple of 16 columns."""
    row_count, inner_count = left.shape
    column_count = right.shape[1]
    assert len(right) == inner_count
    product = np.empty((row_count, column_count), np.float32)
    for first in range(0, row_count, 4):  # four rows share each load; the last one may repeat
        last = row_count - 1
        second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
        for column in range(0, column_count, LANE_COUNT):
            a = b = c = d = broadcast(np.float32(0))
            for i in range(inner_count):
                lanes = load(right, i * column_count + column)
                a = a + lanes * load_broadcast(left, first * inner_count + i)
                b = b + lanes * load_broadcast(left, second * inner_count + i)
                c = c + lanes * load_broadcast(left, third * inner_count + i)
                d = d + lanes * load_broadcast(left, fourth * inner_count + i)
            store(product, first * column_count + column, a)
            store(product, second * column_count + column, b)
            store(product, third * column_count + column, c)
            store(product, fourth * column_count + column, d)
    return product
