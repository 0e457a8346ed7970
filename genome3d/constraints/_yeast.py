"""The nucleus of budding yeast. Lengths are in nanometers."""

from dataclasses import dataclass
from typing import ClassVar

from genome3d._data.contacts import ContactMap
from genome3d.bins import match_chromosome
from genome3d.constraints._beads import BeadIndex
from genome3d.constraints._kinds import ChainLength, Constraint, ExcludedVolume, Nucleus, Tether

_REFERENCE_RESOLUTION = 10_000  # The bin width, in base pairs, to which the bond lengths refer.
_NUCLEAR_RADIUS = 1000  # Of the spherical confinement.
_MIN_BOND_LENGTH = 66  # Between adjacent bins.
_MAX_BOND_LENGTH = 91  # Between adjacent bins.
_MIN_CIS_DISTANCE = 30  # Between any two beads of one chromosome.
_MIN_TRANS_DISTANCE = 75  # Between beads of different chromosomes.
# The names of the chromosome that carries the rDNA.
_CHROMOSOME_XII_NAMES = ("XII", "12", "NC_001144", "NC_001144.5", "ref|NC_001144|", "BK006945.2")
# Matches the names of the mitochondrial genome and of the 2-micron plasmid.
_MULTICOPY_PATTERN = r"(chr)?(m|mt|mito.*|17|2.?micron.*|2.?u|2.?µ)|.*NC_001(224|398).*"
_MAX_LISTED_CHROMOSOMES = 30  # In an error message.


@dataclass(frozen=True)
class BuddingYeast(Constraint):
    """The constraints of Duan et al. 2010 for Saccharomyces cerevisiae, in nanometers.

    The nucleus has a radius of 1000. Adjacent 10 kb bins are 66 to 91 apart, all beads at least
    30, and those of different chromosomes 75. The rDNA lies in the nucleolus, opposite the
    centromere of its chromosome. The mitochondrial genome and the 2-micron plasmid, of which a
    cell has many copies, get no position. The preset has no parameters.
    """

    units: ClassVar = "nm"

    def mask_bins(self, contacts: ContactMap) -> ContactMap:
        chromosomes = contacts.bins["chrom"].astype(str)
        is_multicopy = chromosomes.str.fullmatch(_MULTICOPY_PATTERN, case=False).to_numpy(bool)
        return contacts.with_scaling(contacts.bias, ~is_multicopy)

    def _expand(self, beads: BeadIndex) -> list[Constraint]:
        matches = (match_chromosome(name, beads.chromosomes) for name in _CHROMOSOME_XII_NAMES)
        chromosome_xii = next(filter(None, matches), None)
        if chromosome_xii is None:
            raise ValueError(
                "The yeast preset needs the chromosome chrXII or chr12, but the map has "
                f"{', '.join(beads.chromosomes[:_MAX_LISTED_CHROMOSOMES])}."
            )
        relative_bin_width = beads.resolution / _REFERENCE_RESOLUTION
        # The minimum does not grow with the bin width, because a longer fiber can coil.
        min_bond_length = _MIN_BOND_LENGTH * min(relative_bin_width, 1)
        return [
            Nucleus(_NUCLEAR_RADIUS),
            ChainLength(min_bond_length, _MAX_BOND_LENGTH * relative_bin_width),
            ExcludedVolume(min(_MIN_CIS_DISTANCE, min_bond_length), _MIN_TRANS_DISTANCE),
            Tether(f"{chromosome_xii}:451,000", center=(700, 0, 0), radius=300),  # The rDNA.
            Tether(f"{chromosome_xii}:150,946", center=(-900, 0, 0), radius=100),  # The centromere.
        ]
