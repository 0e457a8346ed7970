"""The diagnostics of the report, as an HTML section."""

import base64
import html
import io
from collections.abc import Iterable, Mapping

from matplotlib.figure import Figure

# How to interpret each row of the summary table.
_ROW_HINTS = {
    "Bins placed": "About 90% is typical. The other bins had low coverage, as in centromeres.",
    "Contacts": "A thousand or more per bin is deep enough.",
    "Deviance explained": "The fraction of the Poisson deviance that the fit removes, relative to "
    "genomic separation alone. It includes pairs without reads, so it is valid on a sparse map. "
    "Above 0, the fit explains more than separation does.",
    "Contacts of the conformations": "The Spearman correlation of the map with how often two loci "
    "are within two bond lengths in the conformations. It rises with their number.",
    "dSCC": "The Spearman correlation of the distances with the inverse contact frequencies, over "
    "the pairs that have reads; 1 is perfect.",
    "dSCC of the population": "The same for the root mean square distances of the population.",
    "dSCC of the conformations": "The same for the root mean square distances over the "
    "conformations. A nucleus is fitted to contacts, and not to these distances.",
    "dSCC of separation alone": "The baseline: genomic separation, with no structure.",
    "Pairs with reads": "dSCC ignores all other pairs. Where those are the majority, it mostly "
    "ranks single reads by the biases of their bins, and the true distances can score below the "
    "baseline.",
    "O/E correlation": "The Spearman correlation of observed and fitted counts, each divided by "
    "its mean at that separation. Above 0.8 is good on a deep map; sparse maps score lower.",
    "Eigenvector correlation": "Above 0.9, the compartments are located correctly.",
    "Compartment strength": "Fitted over observed; 1 is correct, and 0.5 is half as strong.",
    "Insulation correlation": "Above 0.8, the domain boundaries are located correctly.",
    "alpha": "The exponent of the count as a function of distance. Microscopy suggests about -4 "
    "for the mean distances of a population; a single structure gets -1 to -4.",
    "beta": "The count at distance 1. It is proportional to the depth, and no measure of quality.",
    "Power law of the coordinates": "The file does not hold the fitted population, so the figures "
    "and the scores convert its distances to counts with this law.",
    "Radius of gyration": "The size of the coordinates. Compare it only in physical units.",
    "Bond length": "The distance of consecutive beads. Over five times the median, where no "
    "bin is missing, indicates an unreliable bin or a rearrangement.",
}


def format_section(
    summary: Mapping[str, str], parameters: Mapping[str, str], figures: Iterable[tuple[str, Figure]]
) -> str:
    """Format the summary, the table of `parameters`, and figures with their alternative text."""
    cells = {label: html.escape(value) for label, value in summary.items()}
    if parameters:
        cells["Parameters"] = _format_parameters(parameters)
    rows = "".join(
        f'<tr><th>{label}<td>{cell}<td class="hint">{_ROW_HINTS.get(label, "")}'
        for label, cell in cells.items()
    )
    images = "".join(_format_image(label, figure) for label, figure in figures)
    return f'<section id="diagnostics"><h2>Diagnostics</h2><table>{rows}</table>{images}</section>'


def _format_parameters(parameters: Mapping[str, str]) -> str:
    rows = "".join(
        f"<tr><th>{html.escape(name)}<td>{html.escape(value)}" for name, value in parameters.items()
    )
    return f'<table id="parameters">{rows}</table>'


def _format_image(label: str, figure: Figure) -> str:
    """Format a figure as an HTML image with an inline PNG."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=150, metadata={"Software": None})
    encoded_png = base64.b64encode(buffer.getvalue()).decode()
    return f'<img alt="{label}" src="data:image/png;base64,{encoded_png}">'
