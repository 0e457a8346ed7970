"""The stored plans. ``python tests/kernels/record_plans.py`` rewrites them."""

import json
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, cast

from numba import types

PLANS_PATH = Path(__file__).with_name("plans.json")

# A scalar such as "int64", an array such as "float32 2 C mutable", or a list for a tuple.
EncodedType: TypeAlias = "str | list[EncodedType]"


class PlanEntry(NamedTuple):
    """The result of `get_kernel_name`, and the type of each argument."""

    kernel_name: str
    signature: list[EncodedType]


def read_plan(estimator_name: str) -> list[PlanEntry]:
    """Return the plan of an estimator, which is empty if none is stored."""
    entries = json.loads(PLANS_PATH.read_text()).get(estimator_name, [])
    return [PlanEntry(*entry) for entry in entries]


def get_kernel_name(kernel: Any) -> str:
    """Return ``module:function_variant``: the qualified name without the digest of the sources."""
    name, _, _ = kernel.py_func.__qualname__.rpartition("_")
    return f"{kernel.py_func.__module__}:{name.removesuffix('_')}"


def encode_type(numba_type: Any) -> EncodedType:
    """Convert a scalar, array or plain tuple type to JSON values."""
    if isinstance(numba_type, types.BaseTuple):
        return [encode_type(item) for item in cast(Any, numba_type)]
    if isinstance(numba_type, types.Array):
        access = "mutable" if numba_type.mutable else "readonly"
        return f"{numba_type.dtype} {numba_type.ndim} {numba_type.layout} {access}"
    return str(numba_type)


def decode_type(encoded: EncodedType) -> Any:
    """Invert `encode_type`."""
    if isinstance(encoded, list):
        return types.BaseTuple.from_types([decode_type(item) for item in encoded])
    name, *array_fields = encoded.split()
    scalar_type = types.boolean if name == "bool" else getattr(types, name)
    if not array_fields:
        return scalar_type
    ndim, layout, access = array_fields
    return types.Array(scalar_type, int(ndim), cast(Any, layout), readonly=access == "readonly")
