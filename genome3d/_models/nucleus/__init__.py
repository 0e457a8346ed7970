"""The maximum-entropy ensemble of physical conformations of a whole nucleus.

`genome` lays out the beads, `pair_table` and `targets` reduce the map to a band and blocks,
`sampler` holds the conformations, `attractions` updates the force field, and `multilevel` runs
both from coarse to fine.
"""
