"""The physical potentials, on NumPy arrays and compiled for scalars and for SIMD vectors."""

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose

from genome3d._kernels.formulas import physical
from genome3d._kernels.simd import LANES, load, store

LENGTH = 1.5
SPRING_CONSTANT = 3.0
DISTANCES = np.linspace(0.1, 3, LANES)

parametrize_potential = pytest.mark.parametrize(
    ("potential", "is_active"),
    [
        (physical.harmonic_bond, DISTANCES > 0),
        (physical.flat_bottom_bond, DISTANCES > LENGTH),
        (physical.excluded_volume, DISTANCES < LENGTH),
        (physical.spherical_confinement, DISTANCES > LENGTH),
    ],
)


@parametrize_potential
def test_potential_is_harmonic_where_it_is_active(potential, is_active):
    displacements = np.where(is_active, DISTANCES - LENGTH, 0)
    energies, derivatives = potential(DISTANCES, LENGTH, SPRING_CONSTANT)
    assert_allclose(energies, SPRING_CONSTANT * displacements**2 / 2)
    assert_allclose(derivatives, SPRING_CONSTANT * displacements)


@parametrize_potential
def test_compiled_potential_agrees_with_numpy(potential, is_active):
    @njit
    def evaluate_scalars(distances):
        result = np.empty((2, LANES), distances.dtype)
        for i in range(LANES):
            result[0, i], result[1, i] = potential(distances[i], LENGTH, SPRING_CONSTANT)
        return result

    @njit
    def evaluate_vector(distances):
        result = np.empty((2, LANES), distances.dtype)
        energies, derivatives = potential(load(distances, 0), LENGTH, SPRING_CONSTANT)
        store(result, 0, energies)
        store(result, LANES, derivatives)
        return result

    expected = potential(DISTANCES, LENGTH, SPRING_CONSTANT)
    assert_allclose(evaluate_scalars(DISTANCES), expected)
    assert_allclose(evaluate_vector(DISTANCES), expected)
