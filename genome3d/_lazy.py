"""Package attributes that are imported on first access (PEP 562)."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module


def make_lazy_loader(
    package_name: str, submodules: Mapping[str, str]
) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """Return a package's ``__getattr__`` and ``__dir__``.

    `submodules` maps each attribute name to its module, relative to the package.
    """

    def load_attribute(name: str) -> object:
        if name not in submodules:
            raise AttributeError(f"module {package_name!r} has no attribute {name!r}")
        return getattr(import_module(f"{package_name}.{submodules[name]}"), name)

    def list_attributes() -> list[str]:
        return [*vars(sys.modules[package_name]), *submodules]

    return load_attribute, list_attributes
