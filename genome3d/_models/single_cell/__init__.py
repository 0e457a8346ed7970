"""The structure of one haploid or diploid cell. docs/single-cells.md explains the model."""
