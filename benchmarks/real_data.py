"""The default on real maps: held-out reads, microscopy, and what a second library gives.

python benchmarks/real_data.py
"""

import numpy as np
import pandas as pd
from common import DATA, compute_error, draw_counts, read_yeast
from microscopy import IMAGING_DIRECTORY, read_imaging_sets, read_takei, read_wang
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.stats import spearmanr
from sklearn.metrics import mean_poisson_deviance

from genome3d import ContactMap, NegativeBinomialModel, PoissonModel, PopulationModel
from genome3d.bins import compute_midpoints
from genome3d.datasets import make_globule, simulate_counts
from genome3d.io import read_contacts
from genome3d.metrics import procrustes_align, procrustes_error, rmsd
from genome3d.model_selection import thin
from genome3d.preprocessing import prepare
from genome3d.reliability import bootstrap

GENOMES = {
    "human": DATA / "genomes/rao2014_GM12878_primary_genome_2500kb_hg19.cool",
    "yeast": DATA / "genomes/yeast_genome_10kb.cool",
}
FLY = DATA / "genomes/drosophila_genome_100kb_1Mb_dm6.mcool"


def divide_by_expected(balanced):
    separation = np.abs(np.subtract.outer(*[np.arange(len(balanced))] * 2)).ravel()
    trend = pd.Series(balanced.ravel()).groupby(separation).transform("mean").to_numpy()
    return balanced / np.where(separation * trend > 0, trend, np.nan).reshape(balanced.shape)


def compute_eigenvector(enrichment):
    is_used = ~np.isnan(enrichment).all(axis=1)
    return np.linalg.eigh(np.corrcoef(np.nan_to_num(enrichment[is_used][:, is_used], nan=1)))[1][
        :, -1
    ]


def score_expected_counts(expected, train, test):
    """Deviance, Spearman of O/E over cis pairs, and r of the first chromosome's eigenvector."""
    observed = np.asarray(test.with_scaling(None))
    is_used = np.triu(~np.isnan(observed + expected), 1)
    maps = np.where(is_used | is_used.T, [observed, expected], np.nan) / np.outer(
        train.bias, train.bias
    )
    ends = np.cumsum(train.lengths)
    spans = [span for span in map(slice, ends - train.lengths, ends) if is_used[span].any()]
    parts = [[divide_by_expected(item[span, span]) for item in maps] for span in spans]
    cis = np.hstack([np.reshape(part, (2, -1)) for part in parts])
    return (
        f"deviance {mean_poisson_deviance(observed[is_used], expected[is_used]):.3f}, "
        f"O/E {spearmanr(*cis[:, ~np.isnan(cis).any(axis=0)])[0]:.3f}, "
        f"eigenvector {abs(np.corrcoef(*map(compute_eigenvector, parts[0]))[0, 1]):.3f}"
    )


def score_held_out_reads():
    maps = {"chr21": read_wang().contacts, "fly": read_contacts(FLY, resolution="100kb")}
    for name, raw in (maps | {key: read_contacts(path) for key, path in GENOMES.items()}).items():
        train, test = thin(raw, 0.5)
        train = prepare(train)
        for model in (PopulationModel(), PoissonModel(fit_alpha=True)):
            print(
                f"{name}, {model}:",
                score_expected_counts(model.fit(train).predict_contacts(), train, test),
            )


def score_microscopy():
    for title, regions in read_imaging_sets().items():
        scores = []
        for region in regions:
            model = PopulationModel().fit(prepare(region.contacts))
            middle = compute_midpoints(region.contacts.bins)
            others = (cdist(points, points) for points in (model.coords_, middle[:, None]))
            scores.append([region.score(item) for item in (model.mean_distances(), *others)])
        population, embedding, separation = np.mean(scores, axis=0).round(3)
        print(f"{title}: mean distances {population}, embedding {embedding}, 1D {separation[0]}")


def compare_distance_spread():
    """A pair's interquartile range over its median, in traces and in sampled conformations."""
    for chromosome in (6, 8):
        region = read_takei(chromosome)
        traces = pd.read_csv(
            IMAGING_DIRECTORY / f"takei2021/chr{chromosome}_traces_nm.tsv.gz", sep="\t"
        )
        traces = traces.pivot_table(index="trace", columns="locus").to_numpy()
        model = PopulationModel().fit(region.contacts)
        rows = region.member.argmax(axis=1)
        for name, conformations in (
            ("traces", traces.reshape(len(traces), 3, -1).transpose(0, 2, 1)),
            ("sampled", model.sample(1000, region=rows)),
        ):
            distances = np.array([pdist(coords) for coords in conformations])
            low, middle, high = np.nanpercentile(distances, [25, 50, 75], axis=0)
            print(f"chr{chromosome}, {name}: {np.nanmedian((high - low) / middle):.2f}")
        ratios = np.sqrt(np.mean(distances**2, axis=0)) / squareform(model.mean_distances(rows))
        print(f"  Sampled over mean distances: {ratios.mean():.3f}")


def compare_fits(one, other):
    first, second = (squareform(m.mean_distances(), checks=False) for m in (one, other))
    return np.nanstd(np.log(first / second)), procrustes_error(one.coords_, other.coords_)


def measure_reproducibility():
    def fit(raw, **options):
        return PopulationModel(**options).fit(prepare(raw))

    libraries = (fit(read_contacts(path)) for path in sorted((DATA / "replicates").glob("*.gz")))
    print("Two libraries: mean distances, embedding", np.round(compare_fits(*libraries), 4))
    maps = {name: read_contacts(path) for name, path in GENOMES.items()}
    maps["mouse"] = read_contacts(DATA / "maps/mouse_chr1_20kb_sparse.cool")
    for name, raw in maps.items():
        print(f"Halves of {name}:", np.round(compare_fits(*map(fit, thin(raw, 0.5))), 4))
    print("Two starts on human:", procrustes_error(*fit(maps["human"], n_init=2).ensemble_))
    raw = read_contacts(GENOMES["yeast"], region="VII")
    whole = fit(raw)
    errors = [compare_fits(whole, fit(thin(raw, 0.5, seed)[0]))[1] for seed in range(10)]
    print("Ten thinnings of yeast chrVII:", np.round(errors, 3))


def recover_one_structure():
    truth = read_yeast()
    for seed in range(3):
        bias = np.random.default_rng(seed).lognormal(0, 0.6, len(truth))
        contacts = prepare(
            ContactMap(draw_counts(truth.coords, seed, beta=0.1, bias=bias), bins=truth.bins)
        )
        models = (
            PopulationModel(),
            PoissonModel(fit_alpha=True),
            PoissonModel(fit_alpha=True, fit_bias=True),
        )
        print(
            "Biased yeast:",
            *(f"{m} {compute_error(truth, m.fit(contacts).coords_):.3f}" for m in models),
        )


def recover_overdispersed():
    def compute_bin_errors(shape, coords):
        return np.linalg.norm(procrustes_align(shape, coords) - shape.coords, axis=1)

    for name, shape in (("yeast", read_yeast()), ("globule", make_globule(600, random_state=7))):
        noisy, *others = (
            simulate_counts(shape, counts_per_bin=3000, dispersion=2.0, random_state=seed)
            for seed in range(21)
        )
        result = bootstrap(NegativeBinomialModel(), noisy, 20)
        errors = compute_bin_errors(shape, result.structure.coords)
        # No uncertainty can rank one draw's errors better than each bin's true RMS error does.
        true = sum(
            compute_bin_errors(shape, NegativeBinomialModel().fit(m).coords_) ** 2 for m in others
        )
        ranking, best = (spearmanr(values, errors)[0] for values in (result.uncertainty, true))
        size = np.sqrt(np.mean(result.uncertainty**2)) / rmsd(result.structure, shape)
        print(
            f"Overdispersed {name}: error {compute_error(shape, result.structure.coords):.3f}, "
            f"Poisson {compute_error(shape, PoissonModel(fit_alpha=True).fit(noisy).coords_):.3f}; "
            f"the uncertainty is {size:.2f} of the error, and ranks it at {ranking:.2f}; "
            f"the true RMS at {best:.2f}"
        )


if __name__ == "__main__":
    score_held_out_reads()
    score_microscopy()
    compare_distance_spread()
    measure_reproducibility()
    recover_one_structure()
    recover_overdispersed()
