"""Type aliases that the whole package shares."""

import os
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    import pandas as pd
    from scipy import sparse

Array: TypeAlias = NDArray[Any]
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None
PathLike: TypeAlias = str | os.PathLike[str]
# Quoted, so that importing this module loads neither pandas nor SciPy.
MatrixLike: TypeAlias = Union[ArrayLike, "sparse.sparray", "sparse.spmatrix", "pd.DataFrame"]
