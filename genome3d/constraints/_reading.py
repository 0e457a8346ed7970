"""Constraints from the name of a preset or from a TOML file."""

import os
import tomllib
from collections.abc import Sequence
from dataclasses import MISSING, fields
from pathlib import Path
from typing import TypeAlias

from genome3d._typing import PathLike
from genome3d.constraints._kinds import (
    ChainLength,
    Constraint,
    ExcludedVolume,
    Nucleus,
    PairDistance,
    Tether,
)
from genome3d.constraints._yeast import BuddingYeast

ConstraintSpec: TypeAlias = "Constraint | PathLike | Sequence[ConstraintSpec] | None"

_PRESETS: dict[str, Constraint] = {"yeast": BuddingYeast()}
# By the name of their TOML table.
_CONSTRAINT_TYPES: dict[str, type] = {
    "nucleus": Nucleus,
    "chain_length": ChainLength,
    "excluded_volume": ExcludedVolume,
    "tether": Tether,
    "pair_distance": PairDistance,
}


def as_constraints(given: ConstraintSpec) -> list[Constraint]:
    """Convert any value of an estimator's `constraints` parameter to a list.

    Parameters
    ----------
    given : Constraint, str, path, list of these, or None
        A string is the name of a preset, such as "yeast", or the path of a TOML file.

    Returns
    -------
    list of Constraint
        Empty for None.

    Examples
    --------
    >>> as_constraints(["yeast", Nucleus(900)])
    [BuddingYeast(), Nucleus(radius=900)]
    """
    if given is None:
        return []
    if isinstance(given, Constraint):
        return [given]
    if isinstance(given, list | tuple):
        return [constraint for item in given for constraint in as_constraints(item)]
    if not isinstance(given, str | os.PathLike):
        raise ValueError(f"constraints must be a list of constraints or a preset, not {given!r}.")
    if isinstance(given, str) and given.lower() in _PRESETS:
        return [_PRESETS[given.lower()]]
    if not Path(given).expanduser().exists():
        presets = ", ".join(_PRESETS)
        raise ValueError(f"The constraints '{given}' are neither a file nor a preset ({presets}).")
    return read_constraints(given)


def read_constraints(path: PathLike) -> list[Constraint]:
    """Read constraints from a TOML file.

    Parameters
    ----------
    path : str or path
        A file with one table for each constraint, such as ``[nucleus]`` or ``[[tether]]``, whose
        keys are the parameters of its class. ``preset = "yeast"`` adds a preset.

    Returns
    -------
    list of Constraint
        In the order of the file.
    """
    try:
        document = tomllib.loads(Path(path).expanduser().read_text("utf-8-sig"))
        constraints = [
            _parse_constraint(name, table)
            for name, value in document.items()
            for table in (value if isinstance(value, list) else [value])
        ]
        if not constraints:
            raise ValueError("It contains no constraint.")
    except ValueError as error:
        raise ValueError(f"Cannot read the constraints in {path}: {error}") from None
    return constraints


def _parse_constraint(name: str, value: object) -> Constraint:
    """Convert one top-level TOML entry: a table, or the name of a preset."""
    if name == "preset":
        preset_name = str(value).lower()
        if preset_name not in _PRESETS:
            raise ValueError(f"Unknown preset {value!r}. The presets are {', '.join(_PRESETS)}.")
        return _PRESETS[preset_name]
    if name not in _CONSTRAINT_TYPES or not isinstance(value, dict):
        table_names = ", ".join(f"[{table_name}]" for table_name in _CONSTRAINT_TYPES)
        raise ValueError(f"{name!r} is not one of the tables {table_names}.")
    constraint_type = _CONSTRAINT_TYPES[name]
    defaults = {field.name: field.default for field in fields(constraint_type)}
    unknown_keys = [key for key in value if key not in defaults]
    if unknown_keys:
        raise ValueError(f"[{name}] takes {', '.join(defaults)}, not {', '.join(unknown_keys)}.")
    missing_keys = [key for key in defaults if defaults[key] is MISSING and key not in value]
    if missing_keys:
        raise ValueError(f"[{name}] lacks {', '.join(missing_keys)}.")
    return constraint_type(**value)
