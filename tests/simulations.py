"""Known structures, counts from them, and independent answers, in plain NumPy and SciPy."""

import numpy as np
from scipy.optimize import minimize
from scipy.spatial import procrustes
from scipy.spatial.distance import pdist, squareform


def compute_error(truth, model):
    placed = ~np.isnan(model).any(axis=1)
    return np.sqrt(procrustes(np.asarray(truth)[placed], model[placed])[2])


def make_confined_walk(n_beads, seed):
    """A stiff chain in a sphere, made in another way than genome3d.datasets makes its own."""
    rng = np.random.default_rng(seed)
    radius = 1.1 * np.cbrt(n_beads)
    coords = np.zeros((n_beads, 3))
    heading = np.zeros(3)
    for i in range(1, n_beads):
        for attempt in range(200):
            step = heading + rng.normal(size=3) * (0.6 + attempt / 30)
            coords[i] = coords[i - 1] + step / np.linalg.norm(step)
            clearance = np.linalg.norm(coords[:i] - coords[i], axis=1).min()
            if np.linalg.norm(coords[i]) < radius and clearance > 0.6:
                break
        heading = coords[i] - coords[i - 1]
    return coords


def draw_counts(truth, seed=0, alpha=-3.0, beta=None, per_bin=1000, bias=None):
    mean = pdist(truth) ** alpha
    if bias is not None:
        mean *= squareform(np.outer(bias, bias), checks=False)
    beta = beta or per_bin * len(truth) / 2 / mean.sum()
    return squareform(np.random.default_rng(seed).poisson(beta * mean)).astype(float)


def fit_oracle(truth, counts, alpha=-3.0):
    """Maximize the Poisson likelihood from the true structure."""
    observed = squareform(counts, checks=False)
    beta = observed.sum() / (pdist(truth) ** alpha).sum()
    scale = np.sqrt(squareform(observed / pdist(truth) ** 2).sum(axis=1))[:, None]

    def compute_loss_and_gradient(x):
        coords = x.reshape(-1, 3) / scale
        distance = pdist(coords)
        mean = beta * distance**alpha
        pair_gradient = squareform(alpha * (mean - observed) / distance**2)
        gradient = pair_gradient.sum(axis=1)[:, None] * coords - pair_gradient @ coords
        return (mean - observed * np.log(mean)).sum(), (gradient / scale).ravel()

    options = {"ftol": 1e-11, "maxiter": 1000}
    result = minimize(
        compute_loss_and_gradient,
        (truth * scale).ravel(),
        jac=True,
        method="L-BFGS-B",
        options=options,
    )
    return result.x.reshape(-1, 3) / scale
