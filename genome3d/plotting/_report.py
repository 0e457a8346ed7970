"""The report: the interactive view of a structure, with diagnostics of its fit to a map."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from genome3d._data.contacts import ContactMap
from genome3d._data.structure import Structure, is_embedding
from genome3d._local_paths import strip_directories
from genome3d._typing import Array
from genome3d.analysis import fitted_apart
from genome3d.analysis._ensemble import StructureOrEnsemble, as_ensemble, get_population_model
from genome3d.analysis._side_by_side import SEPARATE_FITS_NOTE
from genome3d.analysis._sources import make_source
from genome3d.bins import argsort_bins, get_chromosome_codes
from genome3d.io import check_writable
from genome3d.io._files import PathLike
from genome3d.metrics import SUMMARY_PAIRS, compute_summary_dscc, dscc, separation_dscc
from genome3d.plotting._decay import Decay, compute_count_scores, fit_decay
from genome3d.plotting._features import ChromosomeFeatures, compute_features
from genome3d.plotting._figures import (
    plot_contact_maps,
    plot_count_distance,
    plot_enrichment,
    plot_profiles,
)
from genome3d.plotting._maps import mask_unplaced_bins
from genome3d.plotting._page import PAGE_EXTENSIONS, build_page_data, write_page
from genome3d.plotting._pooling import correlate_contacts, pool_conformations, separate_copies
from genome3d.plotting._report_html import format_section
from genome3d.plotting._scene import compute_gyration_radius

# Features are computed for at most this many chromosomes, the largest ones.
_MAX_CHROMOSOMES = 50


class _Fit(NamedTuple):
    """The result of one fit, the balanced map on its placed bins, and their count model."""

    contacts: ContactMap
    structure: Structure
    decay: Decay


def write_report(
    structure: StructureOrEnsemble,
    contacts: ContactMap,
    path: PathLike,
    *,
    color: str | None = None,
    title: str = "Structure",
) -> dict[str, str]:
    """Write the page of `write_view`, with diagnostics of the fit to a map.

    Parameters
    ----------
    structure : Structure of n_bins bins, or sequence of such
        The fitted structure, or conformations, which are judged by their RMS distances.
    contacts : ContactMap of n_bins bins
        The map as it was fitted, after filtering and balancing.
    path : path-like
        Ends in .html or .htm.
    color : "chromosome", "position" or the name of a numeric track, optional
        The initial coloring, as in `write_view`.
    title : str, default="Structure"
        The title of the page.

    Returns
    -------
    summary : dict of str to str
        The formatted value of each row of the diagnostics table, such as ``"dSCC"``. Lengths are
        in the units of `structure`.
    """
    check_writable(path, PAGE_EXTENSIONS)
    models = as_ensemble(structure)
    data = build_page_data(models, color=color)
    summary, diagnostics = compute_diagnostics(
        separate_copies(models), contacts, fitted_separately=fitted_apart(models[0])
    )
    write_page(data, path, title, diagnostics)
    return summary


def compute_diagnostics(
    models: list[Structure],
    contacts: ContactMap,
    *,
    fitted_separately: bool,
    preprocess: Callable[[ContactMap], ContactMap] | None = None,
) -> tuple[dict[str, str], str]:
    """Return the summary table, and the HTML section with that table and the figures.

    `models` are on the bins of `contacts`, and several are pooled. `preprocess` balances a raw map.
    If the chromosomes were `fitted_separately`, each is preprocessed and evaluated by itself.
    """
    if preprocess is not None and not fitted_separately:
        contacts = preprocess(contacts)
    is_pooled = len(models) > 1
    structure = models[0]
    if is_pooled:
        structure = pool_conformations(models, mask_unplaced_bins(contacts, structure))
    placed_contacts = mask_unplaced_bins(contacts, structure)
    chromosome_rows = _select_largest_chromosomes(placed_contacts)
    if fitted_separately and chromosome_rows:
        fits = [_extract_fit(structure, contacts, rows, preprocess) for rows in chromosome_rows]
        features = [compute_features(fit.contacts, fit.decay.model) for fit in fits]
    else:
        decay = fit_decay(placed_contacts, structure)
        fits = [_Fit(placed_contacts, structure, decay)]
        features = [
            compute_features(placed_contacts.select(rows), decay.model.select(rows))
            for rows in chromosome_rows
        ]
    explained_deviances, nonzero_fractions = np.transpose(
        [compute_count_scores(fit.contacts, fit.decay.model) for fit in fits]
    )
    parameters = _format_parameters(structure)
    summary = {
        "Describes": _describe_subject(models, fitted_separately=fitted_separately),
        "Bins placed": f"{structure.placed.sum():,} of {len(structure):,}",
        "Contacts": f"{sum(fit.contacts.pairs().sum() for fit in fits):,.0f} off the diagonal",
        "Deviance explained": _format_values(explained_deviances),
        **_summarize_contacts(models, placed_contacts),
        **_summarize_dscc(structure, placed_contacts, fits, is_pooled=is_pooled),
        "Pairs with reads": _format_values(nonzero_fractions, ".1%"),
        **_summarize_features(features),
        **_summarize_power_law(structure, fits, is_pooled=is_pooled),
        **_summarize_geometry(models, fits),
    }
    if is_embedding(models) and structure.count_model is None:
        del summary["Deviance explained"]  # An embedding is not fitted to predict counts.
    for key in ("method", "version"):
        if key in structure.metadata:
            summary[key.title()] = str(structure.metadata[key])
    if parameters:
        summary["Parameters"] = ", ".join(f"{name}={value}" for name, value in parameters.items())
    return summary, format_section(summary, parameters, _make_figures(fits[0], features))


def _select_largest_chromosomes(contacts: ContactMap) -> list[Array]:
    """Return the sorted rows of each chromosome with three or more unmasked bins, largest first."""
    codes = get_chromosome_codes(contacts.bins)
    order = argsort_bins(contacts.bins)
    bin_counts = np.bincount(codes, contacts.mask)
    largest_codes = np.argsort(-bin_counts, kind="stable")[:_MAX_CHROMOSOMES]
    return [order[codes[order] == code] for code in largest_codes if bin_counts[code] > 2]


def _extract_fit(
    structure: Structure,
    contacts: ContactMap,
    rows: Array,
    preprocess: Callable[[ContactMap], ContactMap] | None,
) -> _Fit:
    """Extract the fit of the separately fitted chromosome at `rows`."""
    chromosome = Structure(structure.coords[rows], structure.bins.iloc[rows])
    contacts = contacts.select(rows)
    if preprocess is not None:
        contacts = preprocess(contacts)
    contacts = mask_unplaced_bins(contacts, chromosome)
    return _Fit(contacts, chromosome, fit_decay(contacts, chromosome))


def _describe_subject(models: list[Structure], *, fitted_separately: bool) -> str:
    """State whether the diagnostics refer to a population, to conformations or to one structure."""
    if fitted_separately:
        return f"the coordinates of each chromosome. {SEPARATE_FITS_NOTE}"
    if len(models) > 1:
        return "the root mean square distances over all conformations of the file"
    if get_population_model(models[0]) is not None:
        return "the population; dSCC, the radius and the steps are those of the consensus embedding"
    if is_embedding(models):
        return "only the consensus embedding. The .model file of the fit has the population"
    return "one structure"


def _summarize_contacts(models: list[Structure], contacts: ContactMap) -> dict[str, str]:
    """Return the row for the contacts within explicit conformations, if there are any."""
    nucleus = models[0].ensemble
    if nucleus is not None:
        scores = correlate_contacts(models[0].split_conformations(), nucleus.bead_bins, contacts)
    elif len(models) > 1:
        scores = correlate_contacts(models, np.arange(len(contacts)), contacts)
    else:
        return {}
    parts = [f"{name} {_format_values([score])}" for name, score in scores.items()]
    return {"Contacts of the conformations": ", ".join(parts)}


def _summarize_dscc(
    structure: Structure, contacts: ContactMap, fits: list[_Fit], *, is_pooled: bool
) -> dict[str, str]:
    """Return the rows for the dSCC of the coordinates, of the ensembles and of the baseline."""

    def format_score(distance_function: Callable[[Array, Array], Array]) -> str:
        return _format_values([compute_summary_dscc(contacts, distance_function)])

    summary = {}
    if is_pooled:
        if "dscc" in structure.metadata:
            summary["dSCC"] = f"{structure.metadata['dscc']:.3f} (as the fit recorded it)"
        summary["dSCC of the conformations"] = format_score(fits[0].decay.model.squared_distances)
    else:
        scores = [dscc(fit.contacts, fit.structure, max_pairs=SUMMARY_PAIRS) for fit in fits]
        summary["dSCC"] = _format_values(scores)
    population = get_population_model(structure)
    if population is not None:
        summary["dSCC of the population"] = format_score(population.squared_distances)
    if structure.ensemble is not None:
        source = make_source(structure)
        summary["dSCC of the conformations"] = format_score(source.compute_squared_distances)
    baseline_scores = [separation_dscc(fit.contacts) for fit in fits]
    summary["dSCC of separation alone"] = _format_values(baseline_scores)
    return summary


def _summarize_features(features: list[ChromosomeFeatures]) -> dict[str, str]:
    """Return a row for each score of the features, over all chromosomes."""
    scores: dict[str, list[float]] = {}
    for chromosome_features in features:
        for label, score in chromosome_features.compute_scores().items():
            scores.setdefault(label, []).append(score)
    return {label: _format_values(values) for label, values in scores.items()}


def _summarize_power_law(
    structure: Structure, fits: list[_Fit], *, is_pooled: bool
) -> dict[str, str]:
    """Return the rows for the power law of the fit, and for that of the figures if it differs."""
    metadata = fits[0].structure.metadata
    alpha = _format_values([fit.decay.alpha for fit in fits], ".2f")
    beta = _format_values([fit.decay.beta for fit in fits], ".4g")
    has_fitted_model = structure.count_model is not None and not is_pooled
    if not has_fitted_model and "alpha" not in metadata:
        return {"alpha": f"{alpha} (estimated from the coordinates)", "beta": beta}
    if has_fitted_model or metadata["alpha"] == fits[0].decay.alpha:
        return {"alpha": f"{alpha} (of the fit)", "beta": beta}
    return {
        "alpha": f"{metadata['alpha']:.2f} (of the fit)",
        "beta": f"{metadata['beta']:.4g}" if "beta" in metadata else "not recorded",
        "Power law of the coordinates": f"count = {beta} x distance^{alpha}",
    }


def _summarize_geometry(models: list[Structure], fits: list[_Fit]) -> dict[str, str]:
    """Return the rows for the size and the bond lengths, over all of several `models`."""
    if len(models) > 1:
        gyration_radii = [np.median([compute_gyration_radius(model) for model in models])]
    else:
        gyration_radii = [compute_gyration_radius(fit.structure) for fit in fits]
    summary = {"Radius of gyration": _format_values(gyration_radii, ".4g")}
    bond_lengths = np.concatenate([model.steps() for model in models])
    if bond_lengths.size:
        summary["Bond length"] = (
            f"median {np.median(bond_lengths):.4g}, longest {bond_lengths.max():.4g}"
        )
    return summary


def _format_parameters(structure: Structure) -> dict[str, str]:
    """Format the parameters of the fit. Files of earlier versions may record local paths."""
    parameters = strip_directories(structure.metadata.get("parameters", {}))
    return {name: str(value) for name, value in parameters.items()}


def _format_values(values: ArrayLike, format_spec: str = ".3f") -> str:
    """Format one value, or the median and range of the finite values of several chromosomes."""
    finite_values = np.array(values)[np.isfinite(values)]
    if not finite_values.size:
        return "too few bins or contacts to tell"
    median = f"{np.median(finite_values):{format_spec}}"
    if finite_values.size == 1:
        return median
    value_range = f"{finite_values.min():{format_spec}} to {finite_values.max():{format_spec}}"
    return f"{median} (median of {finite_values.size} chromosomes, {value_range})"


def _make_figures(fit: _Fit, features: list[ChromosomeFeatures]) -> Iterator[tuple[str, Figure]]:
    """Yield each figure with its alternative text. Features are those of the largest chromosome."""
    for label, plot in (
        ("Observed and fitted contact map", plot_contact_maps),
        ("Count against distance", plot_count_distance),
    ):
        figure = _make_figure()
        plot(fit.contacts, fit.structure, decay=fit.decay, ax=figure.add_subplot())
        yield label, figure
    if features:
        figure = _make_figure()
        plot_enrichment(features[0], figure.add_subplot())
        yield "Observed and fitted O/E", figure
        figure = _make_figure()
        plot_profiles(features[0], figure.subplots(2))
        yield "Eigenvector and insulation", figure


def _make_figure() -> Figure:
    """Create an empty figure of the report's size."""
    return Figure(figsize=(6, 5), layout="constrained")
