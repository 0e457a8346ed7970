"""Langevin dynamics of many conformations of a nucleus.

Lengths are in bead diameters, and energies in kT. `forces`, `noise` and `elements` hold the
formulas, and `cpu_loops` the loops.
"""
