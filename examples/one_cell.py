"""One cell from a few contacts for each bead, of which 2% are false."""

from genome3d import SingleCellModel
from genome3d.datasets import make_globule, simulate_cell
from genome3d.metrics import procrustes_error

truth = make_globule(800, random_state=4)
contacts = simulate_cell(truth, 5000, noise=0.02)

model = SingleCellModel(n_init=3).fit(contacts)
print(f"error {procrustes_error(truth, model.coords_):.1f}, {model.stretched_:.0%} stretched")
