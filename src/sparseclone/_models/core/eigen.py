"""The leading eigenvectors of a symmetric matrix that is known only by its products.

SciPy's ``eigsh`` is no faster here, and it changes the clones, since the search follows the first cuts that it is
offered: with it, 169 of the 890 cells of OV2295 got another copy-number label.
"""

from collections.abc import Callable

import numpy as np

from ..._utils.types import Floats

#: A new direction is rounding error if it is shorter than this share of the products that it comes from.
_BREAKDOWN = 1e-7


def leading_eigenpairs(
    multiply: Callable[[Floats], Floats], start: Floats, rank: int, *, depth: int, n_power_steps: int = 0
) -> tuple[Floats, Floats]:
    """Estimate the ``rank`` largest eigenvalues, the largest first, and their vectors as columns, by block Lanczos.

    The search covers the columns of ``start``, after ``n_power_steps`` of subspace iteration, and their first
    ``depth - 1`` products with the matrix. If these span fewer than ``rank`` directions, fewer pairs are returned.
    """
    block = start
    for _ in range(n_power_steps):
        block = np.linalg.qr(multiply(block))[0]
    basis = images = np.empty((len(start), 0))
    for _ in range(depth):
        least = _BREAKDOWN * np.linalg.norm(block)
        for _ in range(2):  # One pass of Gram-Schmidt leaves too much rounding error.
            block = block - basis @ (basis.T @ block)
        directions, lengths, _ = np.linalg.svd(block, full_matrices=False)
        directions = directions[:, lengths > least]
        if not directions.size:
            break
        block = multiply(directions)
        basis, images = np.hstack([basis, directions]), np.hstack([images, block])
    values, rotation = np.linalg.eigh(basis.T @ images)
    return values[::-1][:rank], basis @ rotation[:, ::-1][:, :rank]
