"""Writing the tables of ``measure`` and ``diff``."""

from typing import TYPE_CHECKING

import click

from genome3d.cli._output import check_not_an_input

if TYPE_CHECKING:
    import pandas as pd

# The extensions of a file that holds one per-bin track.
BEDGRAPH_EXTENSIONS = [".bedgraph", ".bg"]


def check_table_output(output: str | None, *, allow_bedgraph: bool) -> None:
    """Validate the output path of a table, if there is one."""
    from genome3d.io import check_writable

    if output:
        check_not_an_input(output)
        check_writable(output, [".tsv", *BEDGRAPH_EXTENSIONS] if allow_bedgraph else [".tsv"])


def write_table(table: "pd.DataFrame", output: str | None) -> None:
    """Save a table, or print it without `output`. A bedGraph gets the first value column."""
    from genome3d.io import atomic_path
    from genome3d.io._escaping import format_table

    rounded_columns = table.select_dtypes("float").map(lambda value: float(f"{value:.6g}"))
    table = table.assign(**rounded_columns)
    if not output:
        click.echo(format_table(table), nl=False)
        return
    with atomic_path(output) as temporary_path:
        if temporary_path.suffix in BEDGRAPH_EXTENSIONS:
            text = format_table(table.iloc[:, :4].dropna(), header=False)
        else:
            text = format_table(table)
        temporary_path.write_text(text, encoding="utf-8", newline="\n")
    click.echo(f"Wrote {output}")
