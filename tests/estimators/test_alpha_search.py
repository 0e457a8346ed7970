"""The built-in search for 3DMax's alpha."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

from genome3d import ShortestPathMDS
from genome3d.io import read_contacts
from genome3d.preprocessing import prepare


@pytest.mark.parametrize("conversion_factor", np.arange(1, 21) / 10)
def test_the_search_finds_each_value_of_the_grid(truth, conversion_factor):
    frequencies = squareform(pdist(truth[:60]) ** (-1 / conversion_factor))
    alpha = ShortestPathMDS().fit(frequencies).alpha_
    assert alpha == conversion_factor


def test_the_search_scores_within_a_small_factor_of_the_best_of_the_grid(data):
    genome_path = data / "genomes" / "rao2014_GM12878_primary_genome_2500kb_hg19.cool"
    contacts = prepare(read_contacts(genome_path, region="1"))
    models = [ShortestPathMDS(alpha).fit(contacts) for alpha in ("auto", *np.arange(1, 21) / 10)]
    deviances = [-model.score(contacts) for model in models]
    assert deviances[0] < 3 * min(deviances)
