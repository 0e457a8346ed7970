"""Binomial thinning of contact maps."""

import numpy as np

from genome3d._data.contacts import ContactMap
from genome3d._data.pixels import with_data


def split_reads(
    contacts: ContactMap, probability: float, rng: np.random.Generator
) -> tuple[ContactMap, ContactMap]:
    """Select each read with `probability`; return the map of those, and that of the remainder."""
    counts = contacts.counts
    selected_counts = rng.binomial(counts.data.astype(np.int64), probability)
    return (
        contacts.with_counts(with_data(counts, selected_counts)),
        contacts.with_counts(with_data(counts, counts.data - selected_counts)),
    )
