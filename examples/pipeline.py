"""Filter, balance, reconstruct and cluster in one pipeline."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.pipeline import make_pipeline

from genome3d import PoissonModel
from genome3d.datasets import make_genome, simulate_counts
from genome3d.preprocessing import ICE, FilterBins

genome = make_genome([150, 120, 100])
bias = np.random.default_rng(0).lognormal(0, 0.4, len(genome))
bias[[10, 11, 200]] = 0  # Unmappable bins.
contacts = simulate_counts(genome, bias=bias)

# KMeans takes no NaN, so the bins that are masked are interpolated along the chain.
model = PoissonModel(fit_alpha=True, unplaced="interpolate")
pipeline = make_pipeline(FilterBins(), ICE(), model, KMeans(3, random_state=0))
labels = pipeline.fit_predict(contacts)
print(f"{len(labels)} bins in {len(set(labels))} clusters")
