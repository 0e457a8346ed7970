"""A coarse map of a whole file, against which the chromosomes of a region are judged."""

from genome3d._data.contacts import ContactMap
from genome3d.bins import group_consecutive_bins
from genome3d.io._maps.cooler import CoolerFile
from genome3d.io._maps.sources import IndexedFile
from genome3d.io._request import MAX_BINS, ReadRequest, split_regions

# An overview has between one and two times this many bins, if the file has as many.
_MIN_OVERVIEW_BINS = 1000


def names_several_chromosomes(request: ReadRequest) -> bool:
    """Return whether the regions are two or more whole chromosomes."""
    regions = [text for entry in request.regions for text in split_regions(entry)]
    return len(regions) > 1 and not any(":" in text for text in regions)


def make_overview(contacts: ContactMap) -> ContactMap:
    """Merge a whole map to the size of an overview, without its bias."""
    group_size = len(contacts) // _MIN_OVERVIEW_BINS
    if group_size > 1:
        contacts = contacts.merge(group_consecutive_bins(contacts.bins, group_size))
    return contacts.with_scaling(None)


def read_overview(source: IndexedFile) -> ContactMap | None:
    """Read the coarsest level that is fine enough; return None if it exceeds `MAX_BINS`."""
    bin_counts = {resolution: source.count_bins(resolution) for resolution in source.resolutions}
    adequate = [key for key, n_bins in bin_counts.items() if n_bins >= _MIN_OVERVIEW_BINS]
    resolution = min(adequate, key=bin_counts.__getitem__, default=source.resolutions[0])
    if bin_counts[resolution] > MAX_BINS:
        return None
    group_size = bin_counts[resolution] // _MIN_OVERVIEW_BINS
    if isinstance(source, CoolerFile) and group_size > 1:
        return source.read_merged(resolution, group_size)
    return make_overview(source.read_level(resolution, ReadRequest()))
