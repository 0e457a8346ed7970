"""Compilation of a fit's kernels on several cores, for the first run with an empty cache.

Numba compiles under a global lock, and only when a kernel is first called. A *plan* lists the
kernels that an estimator calls, with their signatures, in the order of first use. While the fit
compiles from the start of that list, worker processes fill the disk cache from its end. The fit
never waits for them, so an outdated plan or a failed worker costs time and nothing else.
"""
