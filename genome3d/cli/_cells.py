"""What ``genome3d fit`` does for single cells, and for both homologs."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from genome3d import ContactMap, DiploidContacts, DiploidModel, SingleCellModel, Structure

# The summary lists at most this many chromosomes by name.
_MAX_LISTED_NAMES = 30


def read_homologs(
    paths: list[str], require_phases: bool, read_report: dict[str, str], **read_options: Any
) -> "ContactMap | DiploidContacts":
    """Read with phases. Without `require_phases`, an unphased file gives a `ContactMap`."""
    from genome3d.io import read_contacts, read_diploid
    from genome3d.io._cells.reading import has_phases

    if not require_phases and not has_phases(paths[0]):
        return read_contacts(paths[0], **read_options, notes=read_report)
    unsupported = sorted(read_options.keys() & {"balance", "band", "repeats"})
    if unsupported:
        raise ValueError(f"--{unsupported[0]} does not apply to phased reads.")
    contacts = read_diploid(paths, **read_options, notes=read_report)
    if require_phases or (contacts.phasing_rate > 0).any():
        return contacts
    return contacts.pooled()


def fit_homologs(
    model: "SingleCellModel | DiploidModel", contacts: "ContactMap | DiploidContacts"
) -> tuple["Structure", dict[str, str]]:
    """Fit `model`; return the structure and the lines of its summary."""
    import numpy as np

    from genome3d import DiploidContacts, SingleCellModel

    structure = model.fit(contacts).structure_
    method = "cell" if isinstance(model, SingleCellModel) else "poisson, both homologs"
    summary = {"Method": method} | _summarize_beads(structure)
    if isinstance(contacts, DiploidContacts):
        _, phases, counts = contacts.reads()
        phased_fraction = np.average((phases >= 0).mean(axis=0), weights=counts)
        summary["Phased"] = f"{phased_fraction:.1%} of read ends; both homologs were fitted"
        contacts = contacts.pooled()
    convergence = "converged" if model.converged_ else "DID NOT CONVERGE"
    if isinstance(model, SingleCellModel):
        summary["Fit"] = f"{model.stretched_:.1%} of contacts classified as false, {convergence}"
        summary["Depth"] = _describe_depth(contacts, structure.placed.sum())
    else:
        summary["Alpha"] = f"{model.alpha_:.3g} ({'fitted' if model.fit_alpha else 'fixed'})"
        summary["Fit"] = convergence
    if model.n_init > 1:
        summary["Precision"] = (
            f"{model.n_init} initializations differ by a median of "
            f"{np.nanmedian(model.precision_):.2g} bond lengths; a .tsv or .cif output has the "
            "value of every bead"
        )
    return structure, summary


def _summarize_beads(structure: "Structure") -> dict[str, str]:
    """Count the placed beads, and list the chains that have none."""
    names = structure.bins["chrom"]
    placed_names = names[structure.placed]
    summary = {"Beads": f"{len(placed_names):,} placed, on {placed_names.nunique():,} chains"}
    missing_names = list(names[~names.isin(placed_names)].unique())
    if len(missing_names) > _MAX_LISTED_NAMES:
        missing_names[_MAX_LISTED_NAMES:] = ["..."]
    if missing_names:
        summary["Not placed"] = ", ".join(missing_names)
    return summary


def _describe_depth(contacts: "ContactMap", n_beads: int) -> str:
    """Advise on the resolution: a cell supports about as many beads as it has contacts."""
    from genome3d.bins import compute_bin_width, format_size, has_positions

    contacts_per_bead = contacts.counts.sum() / n_beads
    depth = f"{contacts_per_bead:.2f} contacts per bead"
    if contacts_per_bead >= 1:
        return f"{depth}, enough for this resolution"
    round_factors = (digit * 10**power for power in range(12) for digit in (1, 2, 5))
    factor = next(factor for factor in round_factors if factor * contacts_per_bead >= 1)
    if has_positions(contacts.bins):
        advice = f"--resolution {format_size(factor * compute_bin_width(contacts.bins))}"
    else:
        advice = f"bins {factor} times as wide"
    return f"{depth}, so only bonds constrain many beads; the cell supports {advice}"
