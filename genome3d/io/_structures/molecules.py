"""Structures for molecular viewers: mmCIF, PDB and .xyz, with one atom for each placed bin."""

import re
import string
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import gemmi
import numpy as np
import pandas as pd

from genome3d import __version__
from genome3d._data.structure import Structure, argsort_placed_bins, list_numeric_tracks
from genome3d._typing import Array
from genome3d.bins import argsort_bins, get_chromosome_codes, rank_within_groups
from genome3d.io._files import open_text
from genome3d.io._structures.metadata_header import HEADER_PREFIX, format_header, restore_models
from genome3d.io._structures.tables import build_from_starts

# The one-character chain identifiers of PDB.
_PDB_CHAIN_IDS = string.ascii_uppercase + string.ascii_lowercase + string.digits
# The start of each PDB line that holds a part of the metadata header.
_PDB_HEADER_RECORD = "REMARK 999 GENOME3D "
# The mmCIF item that holds the metadata header.
_CIF_HEADER_ITEM = "_genome3d.legend"
# The start of a value that mmCIF accepts without quotes, which gemmi never adds to chain names.
_CIF_BARE_VALUE = re.compile(r"(?!(data|loop|save|stop|global)_)[a-z0-9].*", re.I)
# A character that requires quotes in mmCIF or in a PyMOL selection, which `util.cbc` omits.
_CIF_SPECIAL_CHARACTER = re.compile(r"[^\w.-]", re.ASCII)
# The columns of _atom_site that hold the coordinates.
_CIF_AXES = ["Cartn_x", "Cartn_y", "Cartn_z"]
# The residue of a bead: unknown amino acid.
_RESIDUE_NAME = "UNK"
# The atom of a bead: alpha carbon.
_ATOM_NAME = "CA"
# The distance between consecutive alpha carbons, which the default sizes of viewers assume.
_BOND_LENGTH_ANGSTROM = 3.8


def check_pdb_limits(bins: pd.DataFrame, n_models: int) -> None:
    """Raise ValueError if `bins` or `n_models` overflow the fixed-width fields of PDB."""
    lengths = np.bincount(get_chromosome_codes(bins))
    for quantity, count, limit in (
        ("chromosomes", len(lengths), len(_PDB_CHAIN_IDS)),
        ("bins in a chromosome", lengths.max(), 9_999),
        ("bins", len(bins), 99_999),
        ("models", n_models, 9_999),
    ):
        if count > limit:
            raise ValueError(f"PDB holds {limit:,} {quantity}, not {count:,}. Write mmCIF (.cif).")


def format_pdb(models: Sequence[Structure], track: str | None) -> str:
    """Serialize `models` as PDB, with `track` as the B-factor."""
    scale = _compute_angstrom_scale(models[0])
    track = _select_track(models[0], track)
    for model in models:
        for quantity, values, lower, upper in (
            ("coordinates", scale * model.coords[model.placed], -999.999, 9999.999),
            ("B-factors", _compute_b_factors(model, track), -99.99, 999.99),
        ):
            if values.min() < lower or values.max() > upper:
                raise ValueError(
                    f"PDB holds {quantity} from {lower} to {upper}. Write mmCIF (.cif)."
                )
    molecule = _build_molecule(models, _PDB_CHAIN_IDS, scale, track)
    # PDB lines are padded with spaces, so the spaces within the header are escaped.
    header = format_header(models, scale, track).replace(" ", r"\u0020")
    molecule.raw_remarks = [_PDB_HEADER_RECORD + part for part in re.findall(".{1,60}", header)]
    for first_serial, second_serial in _number_atoms(models[0])[models[0].bonds()].tolist():
        molecule.add_conect(first_serial, second_serial, 1)
    options = gemmi.PdbWriteOptions(
        cryst1_record=False, ter_records=False, conect_records=True, preserve_serial=True
    )
    lines = molecule.make_pdb_string(options).splitlines(keepends=True)
    return "".join(line for line in lines if not line.startswith("HET "))


def format_mmcif(models: Sequence[Structure], track: str | None) -> str:
    """Serialize `models` as mmCIF, with `track` as the B-factor."""
    scale = _compute_angstrom_scale(models[0])
    track = _select_track(models[0], track)
    chain_ids = _name_chains(list(models[0].bins["chrom"].cat.categories))
    groups = gemmi.MmcifOutputGroups(False, block_name=True, entry=True, atoms=True, group_pdb=True)
    groups.entity = True
    groups.struct_asym = True
    groups.atom_type = True
    groups.auth_all = True
    document = _build_molecule(models, chain_ids, scale, track).make_mmcif_document(groups)
    block = document.sole_block()
    block.set_mmcif_category(
        "_software", {"pdbx_ordinal": [1], "name": ["genome3d"], "version": [__version__]}
    )
    block.set_pair(_CIF_HEADER_ITEM, f";{format_header(models, scale, track)}\n;")
    bonds = models[0].bonds()
    if len(bonds):
        block.set_mmcif_category("_struct_conn", _tabulate_bonds(models[0], bonds, chain_ids))
        # Without the category _pymol_bond, PyMOL also infers bonds between nearby beads.
        first_serials, second_serials = _number_atoms(models[0])[bonds].T.tolist()
        pymol_bonds = {
            "atom_site_id_1": first_serials,
            "atom_site_id_2": second_serials,
            "order": [1] * len(bonds),
        }
        block.set_mmcif_category("_pymol_bond", pymol_bonds)
    return document.as_string()


def _name_chains(chromosome_names: list[str]) -> list[str]:
    """Derive a unique mmCIF chain name, such as chr1_pat, from each chromosome name."""
    names = [_CIF_SPECIAL_CHARACTER.sub("_", name.removesuffix(")")) for name in chromosome_names]
    if len(set(names)) == len(names) and all(map(_CIF_BARE_VALUE.fullmatch, names)):
        return names
    return [f"chain{number}_{name}" for number, name in enumerate(names, 1)]


def format_xyz(models: Sequence[Structure]) -> str:
    """Serialize `models` as .xyz frames, each with the header as its comment line."""
    scale = _compute_angstrom_scale(models[0])
    lines = []
    for model in models:
        atoms = (scale * model.coords[argsort_placed_bins(model)]).tolist()
        lines.append(str(len(atoms)))
        lines.append(format_header([model], scale))
        lines.extend(f"C {x:.6f} {y:.6f} {z:.6f}" for x, y, z in atoms)
    return "\n".join(lines) + "\n"


def read_mmcif(path: Path) -> list[Structure]:
    """Read all models of an mmCIF file."""
    with open_text(path) as file:
        try:
            block = gemmi.cif.read_string(file.read())[0]
            if _is_dipc_block(block):
                return [_read_dipc_block(block)]
            _add_required_atom_columns(block)
            molecule = gemmi.make_structure_from_block(block)
        except (RuntimeError, IndexError) as error:
            raise ValueError(f"This is not valid mmCIF: {error}") from error
    header = gemmi.cif.as_string(block.find_value(_CIF_HEADER_ITEM) or "?")
    return _convert_molecule(molecule, header)


def _add_required_atom_columns(block: gemmi.cif.Block) -> None:
    """Add the columns of _atom_site that viewers do without, but gemmi needs to read any atom."""
    loop = block.find_loop("_atom_site.Cartn_x").get_loop()
    for name, value in (("id", "1"), ("type_symbol", "C"), ("label_alt_id", ".")):
        if loop is not None and not block.find_loop(f"_atom_site.{name}"):
            loop.add_columns([f"_atom_site.{name}"], value)


def _is_dipc_block(block: gemmi.cif.Block) -> bool:
    """Return whether residues and atoms are named by three digits, as by ``dip-c vis``."""
    atoms = block.find("_atom_site.", ["label_comp_id", "label_atom_id"])
    return len(atoms) > 0 and all(re.fullmatch(r"\d{3}", name) for row in atoms for name in row)


def _read_dipc_block(block: gemmi.cif.Block) -> Structure:
    """Read beads whose residue and atom names are the megabases and kilobases of their start."""
    atoms = pd.DataFrame(block.get_mmcif_category("_atom_site."))
    if not {"label_asym_id", *_CIF_AXES} <= {*atoms}:
        raise ValueError("Its atoms lack a chain or a coordinate.")
    start = 1000 * (atoms["label_comp_id"] + atoms["label_atom_id"]).astype(np.int64)
    starts = pd.DataFrame({"chrom": atoms["label_asym_id"].astype("category"), "start": start})
    if starts.duplicated().any():
        raise ValueError("Two of its beads have the same chromosome and position.")
    return build_from_starts(starts, atoms[_CIF_AXES].to_numpy(np.float64), tracks={}, sizes={})


def read_pdb(path: Path) -> list[Structure]:
    """Read all models of a PDB file."""
    with open_text(path) as file:
        try:
            molecule = gemmi.read_pdb_string(file.read())
        except RuntimeError as error:
            raise ValueError(f"This is not valid PDB: {error}") from error
    header = "".join(
        line.removeprefix(_PDB_HEADER_RECORD).strip()
        for line in molecule.raw_remarks
        if line.startswith(_PDB_HEADER_RECORD)
    )
    return _convert_molecule(molecule, header)


def has_atom_count(path: Path) -> bool:
    """Distinguish the chemical .xyz format from a three-column table with that extension."""
    with open_text(path) as file:
        return file.readline().strip().isdigit()


def read_xyz(path: Path) -> list[Structure]:
    """Read all frames of a chemical .xyz file."""
    models: list[Structure] = []
    with open_text(path) as file:
        for count_line in file:
            if not count_line.strip():
                break
            atom_count = int(count_line)
            comment_line = file.readline()
            fields = [line.split()[1:4] for line in islice(file, atom_count)]
            if len(fields) != atom_count or {*map(len, fields)} != {3}:
                raise ValueError(f"Model {len(models) + 1} lacks some of its {atom_count} atoms.")
            atoms = np.array(fields, np.float64)
            if comment_line.startswith(HEADER_PREFIX):
                models.extend(restore_models(comment_line, [atoms]))
            else:
                models.append(Structure(atoms))
    return models


def _convert_molecule(molecule: gemmi.Structure, header: str) -> list[Structure]:
    """Convert the models of `molecule`. With an empty `header`, each atom becomes a bin."""
    if not len(molecule) or not molecule[0].count_atom_sites():
        raise ValueError("It holds no atoms.")
    atom_tables = [
        np.array([[*site.atom.pos.tolist(), site.atom.b_iso] for site in model.all()])
        for model in molecule
    ]
    if header:
        return restore_models(header, atom_tables)
    return [
        Structure(atoms[:, :3], lengths=[chain.count_atom_sites() for chain in model])
        for atoms, model in zip(atom_tables, molecule, strict=True)
    ]


def _compute_angstrom_scale(structure: Structure) -> float:
    """Return the factor that scales the median nonzero bond to `_BOND_LENGTH_ANGSTROM`."""
    bond_lengths = structure.steps()
    if not bond_lengths.any():
        return 1.0
    return _BOND_LENGTH_ANGSTROM / float(np.median(bond_lengths[bond_lengths > 0]))


def _select_track(structure: Structure, track: str | None) -> str | None:
    """Validate `track`, or default to the first numeric track."""
    numeric_tracks = list_numeric_tracks(structure)
    if track is not None and track not in numeric_tracks:
        raise ValueError(f"There is no track {track!r} among the numeric tracks {numeric_tracks}.")
    return track or next(iter(numeric_tracks), None)


def _number_residues(structure: Structure) -> Array:
    """Number the bins of each chromosome from 1, unplaced ones included; shape (n_bins,)."""
    order = argsort_bins(structure.bins)
    numbers = np.empty(len(structure), np.int64)
    numbers[order] = rank_within_groups(get_chromosome_codes(structure.bins)[order]) + 1
    return numbers


def _number_atoms(structure: Structure) -> Array:
    """Return the (n_bins,) atom serial numbers: from 1 in genomic order, and 0 if unplaced."""
    serials = np.zeros(len(structure), np.int64)
    serials[argsort_placed_bins(structure)] = np.arange(structure.placed.sum()) + 1
    return serials


def _compute_b_factors(structure: Structure, track: str | None) -> Array:
    """Return the (n_bins,) values of `track`, or the position along the chromosome in percent."""
    if track is not None:
        values = structure.tracks.get(track, np.zeros(len(structure))).astype(np.float64)
        return np.where(np.isfinite(values), values, 0)
    last_ranks = np.maximum(structure.lengths - 1, 1)[get_chromosome_codes(structure.bins)]
    return 100 * (_number_residues(structure) - 1) / last_ranks


def _build_molecule(
    models: Sequence[Structure], chain_ids: Sequence[str], scale: float, track: str | None
) -> gemmi.Structure:
    """Build a chain for each chromosome, and a one-atom residue for each placed bin."""
    molecule = gemmi.Structure()
    molecule.name = "genome3d"
    # gemmi copies what is added, so one residue and one atom serve as templates.
    residue = gemmi.Residue()
    residue.name = _RESIDUE_NAME
    residue.het_flag = "H"
    residue.entity_type = gemmi.EntityType.Polymer
    atom = gemmi.Atom()
    atom.name = _ATOM_NAME
    atom.element = gemmi.Element("C")
    for model_number, structure in enumerate(models, 1):
        model = molecule.add_model(gemmi.Model(model_number))
        rows = argsort_placed_bins(structure)
        beads = zip(
            get_chromosome_codes(structure.bins)[rows].tolist(),
            _number_residues(structure)[rows].tolist(),
            (scale * structure.coords[rows]).tolist(),
            _compute_b_factors(structure, track)[rows].tolist(),
            strict=True,
        )
        for serial, (code, residue_number, coords, b_factor) in enumerate(beads, 1):
            if not len(model) or model[-1].name != chain_ids[code]:
                model.add_chain(chain_ids[code])
            residue.seqid = gemmi.SeqId(residue_number, " ")
            residue.label_seq = residue_number
            residue.subchain = chain_ids[code]
            atom.serial = serial
            atom.pos = gemmi.Position(*coords)
            atom.b_iso = b_factor
            model[-1].add_residue(residue).add_atom(atom)
    molecule.ensure_entities()
    return molecule


def _tabulate_bonds(
    structure: Structure, bonds: Array, chain_ids: list[str]
) -> dict[str, list[str]]:
    """Return the columns of _struct_conn for `bonds`, of shape (n_bonds, 2).

    gemmi's own writer would search the whole chain for each bonded atom.
    """
    codes = get_chromosome_codes(structure.bins)
    residue_numbers = _number_residues(structure)
    columns = {
        "id": [f"covale{number}" for number in range(1, len(bonds) + 1)],
        "conn_type_id": ["covale"] * len(bonds),
    }
    for partner, rows in zip(("ptnr1", "ptnr2"), bonds.T, strict=True):
        for scheme in ("label", "auth"):
            prefix = f"{partner}_{scheme}"
            columns[f"{prefix}_asym_id"] = [chain_ids[code] for code in codes[rows]]
            columns[f"{prefix}_comp_id"] = [_RESIDUE_NAME] * len(bonds)
            columns[f"{prefix}_seq_id"] = residue_numbers[rows].astype(str).tolist()
        columns[f"{partner}_label_atom_id"] = [_ATOM_NAME] * len(bonds)
    return columns
