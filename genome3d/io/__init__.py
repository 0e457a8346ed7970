"""Reading and writing contact maps, structures and tracks."""

from genome3d.io._cells.reading import read_diploid, stored_cells
from genome3d.io._files import atomic_path, check_writable
from genome3d.io._maps.reading import (
    read_contacts,
    stored_chromosomes,
    stored_resolutions,
    stored_vectors,
)
from genome3d.io._maps.writing import check_contacts_output, write_contacts
from genome3d.io._request import MAX_BINS, NeedsResolution
from genome3d.io._structures.formats import (
    check_output,
    read_ensemble,
    read_structure,
    write_structure,
)
from genome3d.io._tracks import read_track

__all__ = [
    "MAX_BINS",
    "NeedsResolution",
    "atomic_path",
    "check_contacts_output",
    "check_output",
    "check_writable",
    "read_contacts",
    "read_diploid",
    "read_ensemble",
    "read_structure",
    "read_track",
    "stored_cells",
    "stored_chromosomes",
    "stored_resolutions",
    "stored_vectors",
    "write_contacts",
    "write_structure",
]
