"""Both homologs of a bulk map with partly phased reads. docs/homologs.md explains the model."""
