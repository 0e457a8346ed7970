"""The parameter `balance` of `read_contacts`: a stored balancing vector, or a bias file."""

import warnings

from genome3d._data.contacts import ContactMap
from genome3d.io._files import PathLike
from genome3d.io._request import MissingVectorError, ReadRequest
from genome3d.io._tracks import read_bias_vector

# A Juicer dump ends at its last count, but its vector extends to the end of the chromosome.
# The vector must be shorter than this multiple of the number of bins.
_MAX_VECTOR_LENGTH_RATIO = 1.5
# The maximum number of chromosomes that a message lists.
_MAX_LISTED_CHROMOSOMES = 30


def check_vector_name(vector_name: str | None, stored_names: list[str]) -> None:
    """Raise a ValueError if a balancing vector is requested that the file does not store."""
    if vector_name is not None and vector_name not in stored_names:
        choices = ", ".join(stored_names) or "it has none"
        raise ValueError(
            f"{vector_name!r} is neither a file nor one of its balancing vectors ({choices}). "
            "Omit `balance` to read the raw counts."
        )


def attach_bias_file(contacts: ContactMap, path: PathLike, *, exact_length: bool) -> ContactMap:
    """Return `contacts` with the divisive biases in the file at `path`."""
    bias = read_bias_vector(path)
    n_bins = len(contacts)
    can_truncate = (
        not exact_length
        and len(contacts.lengths) == 1
        and n_bins < len(bias) < _MAX_VECTOR_LENGTH_RATIO * n_bins
    )
    if len(bias) != n_bins and not can_truncate:
        raise ValueError(f"It has {n_bins:,} bins, but {path} has {len(bias):,} biases.")
    return contacts.with_scaling(bias[:n_bins])


def check_bias_coverage(contacts: ContactMap, vector_name: str, request: ReadRequest) -> None:
    """Report the bins with contacts that the vector masks, and any fully masked chromosome."""
    chrom = contacts.bins["chrom"]
    has_contacts = contacts.pixel_rows.coverage > 0
    masked_chrom = chrom[has_contacts & ~contacts.mask]
    request.read_report["Vector"] = (
        f"{vector_name}, without a value for {len(masked_chrom):,} bins with contacts"
    )
    missing_chromosomes = masked_chrom[~masked_chrom.isin(chrom[contacts.mask])].unique()
    if len(missing_chromosomes) == 0:
        return
    names = ", ".join(missing_chromosomes[:_MAX_LISTED_CHROMOSOMES])
    if len(missing_chromosomes) > _MAX_LISTED_CHROMOSOMES:
        names += ", ..."
    message = f"The vector {vector_name} is missing for {names}"
    if request.regions:
        raise MissingVectorError(f"{message}. Give another `balance`, or none for the raw counts.")
    warnings.warn(f"{message}, whose bins are excluded.", stacklevel=3)
