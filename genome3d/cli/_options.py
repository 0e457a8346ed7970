"""Helpers for declaring options, and the options that several commands share."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import click

Callback: TypeAlias = Callable[..., None]
# Keyword arguments for a library function, or for `click.option`.
Options: TypeAlias = dict[str, Any]

# The settings of an option that takes a positive integer.
POSITIVE_INTEGER: Options = {"type": click.IntRange(min=1), "metavar": "N"}
# The options that are passed to `read_contacts`.
READ_OPTIONS: dict[str, Options] = {
    "region": {
        "metavar": "REGION",
        "help": "Such as chr2, chr2:10Mb-20Mb or chr2L,chr2R. By default, the whole map.",
    },
    "resolution": {
        "metavar": "SIZE",
        "help": "Bin size, such as 100kb. May be coarser than stored.",
    },
    "bins": {
        "metavar": "BED",
        "help": "The bin table, or chromosome sizes, of a text or NumPy file.",
    },
    "balance": {
        "metavar": "NAME",
        "help": "Use a stored vector, such as weight or KR, or a file of divisive biases.",
    },
    "format": {
        "metavar": "NAME",
        "help": "The layout of a text file that fits several, such as dense, bg2, bedpe or pairs.",
    },
    "columns": {
        "metavar": "NAMES",
        "help": "What the columns of a list hold, such as chrom1,pos1,chrom2,pos2,-,count.",
    },
    "ids": {
        "type": click.Choice(["0-based", "1-based", "bp"]),
        "help": "What the first two of three columns hold, if that is ambiguous.",
    },
    "repeats": {
        "type": click.Choice(["sum", "once"]),
        "help": "Whether lines that repeat a pair are summed or counted once.",
    },
    "band": {
        "metavar": "SIZE|cis|all",
        "help": "The pairs that were measured. By default, inferred from the map.",
    },
}
# What the user can state about radial positions, in `fit` and in `measure`.
RADIAL_OPTIONS: dict[str, Options] = {
    "radial_track": {
        "metavar": "FILE",
        "help": "A lamina or GPSeq track, which sets the radial order in place of the map. "
        "FILE::central or FILE::peripheral says what its high values mean.",
    },
    "centromeres": {
        "metavar": "BED",
        "help": "The centromeres, which state that the nucleus has a Rabl configuration.",
    },
}
# The options that are passed to `prepare`.
PREPROCESSING_OPTIONS: dict[str, Options] = {
    "normalize": {
        "type": click.Choice(["auto", "ice", "scn", "none"], case_sensitive=False),
        "help": "auto, the default, filters and balances raw counts, and leaves normalized maps "
        "unchanged. none uses the map exactly as given.",
    },
    "copy_number": {
        "metavar": "FILE",
        "type": click.Path(exists=True, dir_okay=False, resolve_path=True),
        "help": "A table of chromosome, start, end and copies, or the segments of a copy-number "
        "caller. By default, copy numbers are estimated from a whole genome.",
    },
}
# Additional flags of grouped options.
_ALIASES = {"region": ["--chrom"], "resolution": ["-r"]}
# The maximum width of the column of flags in --help.
_FLAG_COLUMN_WIDTH = 24


class SectionedCommand(click.Command):
    """A command whose help groups options under headings; `sections` lists the names under each."""

    def __init__(self, *args: Any, sections: dict[str, Sequence[str]], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._sections = sections

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        records = {
            parameter.name: parameter.get_help_record(ctx) or ("", "") for parameter in self.params
        }
        for heading, names in self._sections.items():
            with formatter.section(heading):
                formatter.write_dl([records[name] for name in names], col_max=_FLAG_COLUMN_WIDTH)


def make_option_group(
    parameter_name: str, options: dict[str, Options]
) -> Callable[[Callback], Callback]:
    """Make a decorator that adds `options`, and passes those that are set as one dictionary."""

    def add_options(callback: Callback) -> Callback:
        @functools.wraps(callback)
        def call_with_group(**arguments: object) -> None:
            values = {name: arguments.pop(name) for name in options}
            arguments[parameter_name] = drop_unset_options(values)
            callback(**arguments)

        decorated: Callback = call_with_group
        for name, settings in reversed(options.items()):
            aliases = _ALIASES.get(name, [])
            decorated = click.option(format_flag(name), *aliases, name, **settings)(decorated)
        return decorated

    return add_options


def drop_unset_options(options: Options) -> Options:
    """Return the options whose value is not None."""
    return {name: value for name, value in options.items() if value is not None}


def format_flag(name: str) -> str:
    """Convert an option's name, such as ``copy_number``, to its flag."""
    return "--" + name.replace("_", "-")


add_read_options = make_option_group("read_options", READ_OPTIONS)
add_preprocessing_options = make_option_group("preprocessing_options", PREPROCESSING_OPTIONS)
add_seed_option = click.option(
    "--seed",
    type=click.IntRange(min=0),
    metavar="N",
    default=0,
    help="The random seed. Equal seeds give equal results.",
)
