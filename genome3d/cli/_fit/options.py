"""The options of ``genome3d fit`` that set a parameter of the estimator."""

import re
from pathlib import Path

import click

from genome3d.cli._options import POSITIVE_INTEGER, RADIAL_OPTIONS, Options, make_option_group

# The options whose estimator parameter has another name.
PARAMETER_BY_OPTION = {"starts": "n_init", "threads": "n_threads"}
# The units of --nuclear-radius, in nm. Both the micro sign and the Greek letter occur.
_NANOMETERS_BY_UNIT = {"nm": 1.0, "um": 1e3, "\u00b5m": 1e3, "\u03bcm": 1e3}


# Paths are made absolute, because a worker may have another working directory.
def _resolve_path(_ctx: click.Context, _option: click.Parameter, value: str | None) -> str | None:
    return str(Path(value).absolute()) if value else value


def _resolve_file_or_preset(
    _ctx: click.Context, _option: click.Parameter, value: str | None
) -> str | None:
    return str(Path(value).absolute()) if value and Path(value).is_file() else value


def _parse_names(
    _ctx: click.Context, _option: click.Parameter, value: str | None
) -> list[str] | None:
    if value is None:
        return None
    return [] if value.lower() == "none" else value.replace(",", " ").split()


def _parse_radius(
    _ctx: click.Context, _option: click.Parameter, value: str | None
) -> float | list[float] | None:
    """Convert one or three lengths to nm. A number without a unit takes that of the next."""
    if value is None:
        return None
    fields = re.split("[,x]", value.lower())
    lengths: list[float] = []
    unit = ""
    for field in reversed(fields):
        match = re.fullmatch(r"\s*(\d*\.?\d+)\s*(\D*?)\s*", field)
        unit = (match and match[2]) or unit
        if not match or unit not in _NANOMETERS_BY_UNIT or len(fields) not in (1, 3):
            raise click.BadParameter(
                "expected a length with its unit, such as 5um or 900nm, or three semi-axes, such "
                f"as 8,6,2.5um, not {value!r}."
            )
        lengths.insert(0, float(match[1]) * _NANOMETERS_BY_UNIT[unit])
    return lengths[0] if len(lengths) == 1 else lengths


# Setting one of these is an error if the estimator has no such parameter.
ESTIMATOR_OPTIONS: dict[str, Options] = {
    "ploidy": POSITIVE_INTEGER
    | {
        "help": "For nucleus: the copies of most chromosomes. By default 1 for a genome under "
        "60 Mb, such as a yeast's, and otherwise 2."
    },
    "nuclear_radius": {
        "metavar": "LENGTH",
        "callback": _parse_radius,
        "help": "For nucleus: the radius, such as 5um, or three semi-axes, such as 8,6,2.5um. "
        "The conformations are then in nm.",
    },
    "single_copy": {
        "metavar": "CHROMS|none",
        "callback": _parse_names,
        "help": "With --diploid, the chromosomes without a homolog, such as chrX,chrY. By default, "
        "those with phased reads on one homolog at most.",
    },
    **{name: option | {"callback": _resolve_path} for name, option in RADIAL_OPTIONS.items()},
    "circular": {
        "is_flag": True,
        "default": None,
        "help": "The chromosomes are circular, as in bacteria.",
    },
    "constraints": {
        "metavar": "FILE|yeast",
        "callback": _resolve_file_or_preset,
        "help": "Physical constraints, from a TOML file or a preset. They require IPOPT.",
    },
    "solver": {
        "type": click.Choice(["auto", "lbfgs", "ipopt"], case_sensitive=False),
        "help": "By default IPOPT with constraints, and the method's own solver without.",
    },
    "threshold": {"type": float, "help": "For 3dmax1: frequencies up to this count as zero."},
    "starts": POSITIVE_INTEGER
    | {"help": "Independent initializations, of which the best is kept."},
    "threads": POSITIVE_INTEGER | {"help": "Threads for each fit; by default all cores."},
    "checkpoint": {
        "metavar": "DIRECTORY",
        "callback": _resolve_path,
        "help": "Save finished resolution levels here, to resume from.",
    },
}

add_estimator_options = make_option_group("estimator_options", ESTIMATOR_OPTIONS)
