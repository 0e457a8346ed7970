"""Both homologs of a chromosome, from reads of which a tenth of the ends are phased."""

from genome3d import DiploidModel
from genome3d.datasets import make_genome, simulate_counts, simulate_phasing
from genome3d.metrics import procrustes_error

truth = make_genome([150, 150])
contacts = simulate_phasing(simulate_counts(truth, counts_per_bin=6000), rate=0.1)

model = DiploidModel().fit(contacts)
names = " and ".join(model.structure_.bins["chrom"].unique())
print(f"{names}, error {procrustes_error(truth, model.coords_):.2f}")
