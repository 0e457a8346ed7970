"""Numba kernels: per-pair formulas, and the loops that sum them.

`formulas` has no loops. The loops are grouped by how they enumerate pairs: `rows` (a bead
against a row of sources), `lists` (explicit pairs) and `tiles` (blocks of beads). The modules at
this level are shared by all families.
"""
