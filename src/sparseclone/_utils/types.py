"""Type aliases for arrays."""

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating]
type Ints = NDArray[np.integer]
type Bools = NDArray[np.bool_]
type Seed = int | np.random.Generator | None
