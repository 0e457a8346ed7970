"""The Gaussian population model: a bulk map as the average over an ensemble of Gaussian chains.

`objective` is the loss on one resolution level, `initialization` its first variables, and
`multilevel` the coarse-to-fine minimization. `embedding` reduces the mean distances to three
dimensions, `fitted` handles new bins, and `model` connects these stages for the fit driver.
"""
