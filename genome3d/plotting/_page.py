"""The interactive view, as one self-contained HTML file."""

import html
import json
from collections.abc import Sequence
from dataclasses import replace
from importlib import resources
from string import Template

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex

from genome3d import __version__
from genome3d._data.count_model import CountModel
from genome3d._data.structure import Structure, is_embedding, list_numeric_tracks
from genome3d._typing import Array
from genome3d.analysis import fitted_apart
from genome3d.analysis._ensemble import StructureOrEnsemble, as_ensemble, get_population_model
from genome3d.analysis._loci import make_chromosome_mask
from genome3d.bins import (
    BIN_COLUMNS,
    argsort_bins,
    compute_bin_width,
    get_chromosome_codes,
    has_positions,
)
from genome3d.io import atomic_path, check_writable
from genome3d.io._files import PathLike
from genome3d.plotting._chromosomes import get_homolog, group_homologs
from genome3d.plotting._colors import (
    MISSING_COLOR,
    ColorScale,
    assign_chromosome_colors,
    make_color_scale,
    select_default_color,
)
from genome3d.plotting._envelope import ENVELOPE_STYLE
from genome3d.plotting._nucleus import (
    add_radial_track,
    extract_conformation,
    get_semi_axes,
    list_drawn_bonds,
)
from genome3d.plotting._page_distances import JsonObject, encode_distance_source, encode_floats
from genome3d.plotting._scene import (
    MAX_MARKS,
    SEPARATE_FITS_CAPTION,
    VIEW_MARGIN,
    Camera,
    arrange_on_grid,
    compute_tube_radius,
    count_subdivisions,
    get_scale_bar_units,
    locate_marks,
)

# The extensions that `write_view` and `write_report` accept.
PAGE_EXTENSIONS = [".html", ".htm"]
# The scripts in page/, in the order in which they are concatenated.
_SCRIPT_NAMES = [
    *("genome", "loci", "distances"),
    *("tubes", "envelope", "labels", "stage", "gestures"),
    *("panel", "export", "view"),
]
# The default number of conformations that are sampled from a population.
_DEFAULT_CONFORMATIONS = 10
# That default is reduced so that the conformations have at most this many beads in total.
_DEFAULT_SAMPLED_BEADS = 500_000
# The maximum number of beads over all models of a page.
_MAX_PAGE_BEADS = 20_000_000
# The entry of the model menu whose lengths are not to scale.
_EMBEDDING_NAME = "Consensus embedding"
# The number of colors at which a colormap is sampled.
_COLORMAP_SAMPLES = 128


def write_view(
    structure: StructureOrEnsemble,
    path: PathLike,
    *,
    color: str | None = None,
    title: str = "Structure",
    chromosomes: Sequence[str] | None = None,
    marks: Sequence[str] | pd.DataFrame = (),
    genes: pd.DataFrame | None = None,
    n_cells: int | None = None,
    random_state: int = 0,
) -> None:
    """Write an offline HTML page on which to rotate a structure, find loci and measure distances.

    Parameters
    ----------
    structure : Structure or sequence of Structure
        One structure, or the models of an ensemble. The page gives the distances of
        `genome3d.analysis.distances`. A nucleus opens on its first conformation.
    path : path-like
        Ends in .html or .htm.
    color : "chromosome", "position" or the name of a numeric track, optional
        The initial coloring. The default is that of `plot_structure`. A nucleus and the population
        of a genome also have the track "radial".
    title : str, default="Structure"
        The title of the page.
    chromosomes : sequence of str, optional
        The initially visible chromosomes. By default, all.
    marks : sequence of str, or DataFrame
        The initially labeled loci, as text or from `genome3d.analysis.read_loci`.
    genes : DataFrame, optional
        Loci that can be searched by name, from `genome3d.analysis.read_loci`.
    n_cells : int, optional
        The number of conformations to sample from a population. By default ten, or fewer above
        50,000 bins. Of a nucleus, the number of stored conformations to include; by default all.
    random_state : int, default=0
        The seed of that sample.
    """
    data = build_page_data(
        as_ensemble(structure),
        color=color,
        chromosomes=chromosomes,
        marks=marks,
        genes=genes,
        n_cells=n_cells,
        random_state=random_state,
    )
    write_page(data, path, title)


def write_page(data: JsonObject, path: PathLike, title: str, diagnostics: str = "") -> None:
    """Fill the template with `data`, the scripts, and the HTML fragment `diagnostics`."""
    check_writable(path, PAGE_EXTENSIONS)
    assets = resources.files("genome3d.plotting") / "page"
    json_text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    page = Template((assets / "view.html").read_text("utf-8")).substitute(
        title=html.escape(title),
        version=__version__,
        diagnostics=diagnostics,
        data=json_text.replace("<", r"\u003c"),  # So that no name can close the script element.
        script="\n".join((assets / f"{name}.js").read_text("utf-8") for name in _SCRIPT_NAMES),
    )
    with atomic_path(path) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8")


def build_page_data(
    models: list[Structure],
    *,
    color: str | None = None,
    chromosomes: Sequence[str] | None = None,
    marks: Sequence[str] | pd.DataFrame = (),
    genes: pd.DataFrame | None = None,
    n_cells: int | None = None,
    random_state: int = 0,
) -> JsonObject:
    """Build the JSON object that the page's scripts read. Parameters are as in `write_view`.

    Its per-bead arrays list the beads that any model places, in genomic order. A nucleus has a bead
    for each homolog. ``command`` starts the command line that draws the view as a static figure.
    """
    if len(models) == 1:
        models = [add_radial_track(models[0])]
    nucleus = models[0].ensemble if len(models) == 1 else None
    population = get_population_model(models[0]) if len(models) == 1 else None
    fitted_separately = fitted_apart(models[0])
    # `structure` has one row for each bead, and `bead_bins` maps those to the rows of the input.
    if nucleus is not None:
        structure = extract_conformation(models[0], 0)
        rows = argsort_bins(structure.bins)
        bead_bins = nucleus.bead_bins[rows]
        encoded_models, source = _encode_nucleus(models[0], rows, n_cells)
    else:
        structure = arrange_on_grid(models[0]) if fitted_separately else models[0]
        rows = argsort_bins(structure.bins)
        bead_bins = rows = rows[np.any([model.placed for model in models], axis=0)[rows]]
        source = encode_distance_source(models, rows)
        if population is None and n_cells:
            raise ValueError("Conformations are sampled from a population, which a .model keeps.")
        _check_bead_count(n_cells or len(models), len(rows))
        if population is None:
            encoded_models = _encode_ensemble([structure, *models[1:]], rows)
        else:
            encoded_models = _encode_samples(structure, population, rows, n_cells, random_state)

    scale_names = list(dict.fromkeys(["position", *list_numeric_tracks(structure)]))
    color = color or select_default_color(structure)
    if color not in ["chromosome", *scale_names]:
        choices = ", ".join(["chromosome", *scale_names])
        raise ValueError(f"Cannot color by {color!r}. The choices are {choices}.")
    is_visible = structure.placed & make_chromosome_mask(structure, chromosomes)
    camera = Camera.from_coords(structure.coords[is_visible], 0, along_z=fitted_separately)
    return {
        **_encode_beads(structure, rows),
        "bin": bead_bins.tolist(),
        "binCount": len(models[0]),
        "placedBinCount": int(np.any([model.placed for model in models], axis=0).sum()),
        "poolsHomologs": nucleus is not None,
        "models": encoded_models,
        "source": source,
        "separateFitsCaption": SEPARATE_FITS_CAPTION if fitted_separately else None,
        "missingColor": MISSING_COLOR,
        "envelopeStyle": ENVELOPE_STYLE,
        "scales": [
            _encode_scale(name, make_color_scale(structure, name), rows) for name in scale_names
        ],
        "initialScale": scale_names.index(color) if color in scale_names else -1,
        "initialModel": int(nucleus is not None),
        "visibleCodes": np.unique(get_chromosome_codes(structure.bins)[is_visible]).tolist(),
        "rotation": camera.rotation.as_quat().tolist(),
        "subdivisions": count_subdivisions(len(rows)),
        "margin": VIEW_MARGIN,
        "marks": _encode_loci(locate_marks(structure, marks, genes)),
        "maxMarks": MAX_MARKS,
        "genes": [] if genes is None else _encode_loci(genes),
        "command": ["genome3d", "view", "STRUCTURE"],
    }


def _check_bead_count(n_models: int, n_beads: int) -> None:
    """Raise ValueError if the page would exceed `_MAX_PAGE_BEADS`."""
    if n_models * n_beads > _MAX_PAGE_BEADS:
        raise ValueError(f"A page holds {_MAX_PAGE_BEADS:,} beads, not {n_models:,} x {n_beads:,}.")


def _encode_beads(structure: Structure, rows: Array) -> JsonObject:
    """Encode the chromosomes, and the locus and the bond of each of the beads at `rows`."""
    bins = structure.bins
    names = list(bins["chrom"].cat.categories)
    codes = get_chromosome_codes(bins)
    is_bond = np.diff(codes[rows]) == 0
    if structure.ensemble is not None:
        is_bond &= np.isin(rows[:-1], list_drawn_bonds(structure)[:, 0])
    return {
        "chromosomes": names,
        "chromosomeEnds": bins["end"].groupby(codes).max().tolist(),
        "homologs": [get_homolog(name) for name in names],
        "homologGroups": list(group_homologs(names).items()),
        "palette": assign_chromosome_colors(structure),
        "chrom": codes[rows].tolist(),
        "start": bins["start"].to_numpy()[rows].tolist(),
        "end": bins["end"].to_numpy()[rows].tolist(),
        "chain": np.append(0, np.cumsum(~is_bond)).tolist(),
        "hasPositions": has_positions(bins),
        "binWidth": compute_bin_width(bins),
    }


def _encode_loci(loci: pd.DataFrame) -> list[JsonObject]:
    """Encode the chromosome, start, end and name of each locus."""
    return loci[[*BIN_COLUMNS, "name"]].to_dict("records")


def _encode_model(model: Structure, rows: Array, name: str, options: str = "") -> JsonObject:
    """Encode one entry of the model menu. `options` select it in ``genome3d view``."""
    semi_axes = get_semi_axes(model)
    return {
        "name": name,
        "options": options.split(),
        "coords": encode_floats(model.coords[rows]),
        "isEmbedding": name == _EMBEDDING_NAME,
        "semiAxes": None if semi_axes is None else semi_axes.tolist(),
        "scaleBarUnits": get_scale_bar_units(model),
        "radius": compute_tube_radius(model),
    }


def _encode_ensemble(models: list[Structure], rows: Array) -> list[JsonObject]:
    """Encode each of `models`, which have no population."""
    if is_embedding(models):
        return [_encode_model(models[0], rows, _EMBEDDING_NAME)]
    if len(models) == 1:
        is_conformation = models[0].metadata.get("coordinates") == "conformation"
        name = "One conformation" if is_conformation else "One structure"
        return [_encode_model(models[0], rows, name)]
    return [
        _encode_model(model, rows, _name_conformation(number, len(models)), f"--model {number}")
        for number, model in enumerate(models, 1)
    ]


def _encode_samples(
    embedding: Structure, population: CountModel, rows: Array, n_cells: int | None, seed: int
) -> list[JsonObject]:
    """Encode the `embedding`, followed by `n_cells` conformations sampled from `population`."""
    if n_cells is None:
        n_cells = min(_DEFAULT_CONFORMATIONS, _DEFAULT_SAMPLED_BEADS // len(rows))
    encoded_models = [_encode_model(embedding, rows, _EMBEDDING_NAME)]
    for number, coords in enumerate(population.sample(n_cells, seed), 1):
        name = _name_conformation(number, n_cells)
        options = f"--cells {n_cells} --seed {seed} --model {number}"
        encoded_models.append(_encode_model(embedding.with_coords(coords), rows, name, options))
    return encoded_models


def _encode_nucleus(
    structure: Structure, rows: Array, n_cells: int | None
) -> tuple[list[JsonObject], JsonObject]:
    """Encode the embedding and the first `n_cells` conformations, and their distance source."""
    nucleus = structure.ensemble
    assert nucleus is not None
    count = min(n_cells or max(_MAX_PAGE_BEADS // len(rows), 1), len(nucleus))
    _check_bead_count(count, len(rows))
    bead_bins = nucleus.bead_bins[rows]
    # The embedding has one bead for each bin, which the page draws as the first homolog.
    coords = np.where(nucleus.bead_copies[rows, None] == 0, structure.coords[bead_bins], np.nan)
    embedding = _encode_model(structure, bead_bins, _EMBEDDING_NAME, "--model 0")
    encoded_models = [embedding | {"coords": encode_floats(coords)}]
    template = _encode_model(extract_conformation(structure, 0), rows, name="")
    for number, coords in enumerate(nucleus.conformations[:count], 1):
        name = _name_conformation(number, len(nucleus))
        entry = {"name": name, "options": ["--model", str(number)]}
        encoded_models.append(template | entry | {"coords": encode_floats(coords[rows])})

    included = structure.with_tracks()
    included.ensemble = replace(nucleus, conformations=nucleus.conformations[:count])
    source = encode_distance_source([included], bead_bins)
    if count < len(nucleus):
        source["notes"].append(f"genome3d measure uses all {len(nucleus):,} conformations.")
    return encoded_models, source


def _name_conformation(number: int, count: int) -> str:
    return f"Conformation {number:,} of {count:,}"


def _encode_scale(name: str, scale: ColorScale, rows: Array) -> JsonObject:
    """Encode a color scale, with values to five significant digits and null for NaN."""
    values = scale.values[rows].tolist()
    return {
        "name": name,
        "label": scale.label,
        "values": [None if np.isnan(value) else float(f"{value:.5g}") for value in values],
        "low": scale.low,
        "high": scale.high,
        "clipped": scale.clipped,
        "ticks": list(scale.ticks.items()),
        "colors": [to_hex(rgba) for rgba in scale.colormap(np.linspace(0, 1, _COLORMAP_SAMPLES))],
    }
