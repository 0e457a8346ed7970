"""The figures of distances, of their differences, and of radial positions."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread
from numpy.testing import assert_allclose
from populations import make_population

from genome3d import Structure
from genome3d.analysis import radial_position
from genome3d.io import write_structure
from genome3d.plotting import plot_distance_difference, plot_distance_map, plot_radial_position

POPULATION = make_population([40, 30], excluded_rows=[50])


def with_model(count_model, replicates=()):
    return Structure(
        POPULATION.coords, POPULATION.bins, count_model=count_model, replicates=replicates
    )


def get_matrix(ax):
    return ax.collections[0].get_array().filled(np.nan)


def test_distance_map_shows_the_population_at_its_positions():
    ax = plot_distance_map(POPULATION, "chr2:0.5Mb-2Mb", ax=Figure().add_subplot())
    expected = np.sqrt(POPULATION.count_model.squared_matrix(slice(45, 60), slice(45, 60)))
    assert_allclose(get_matrix(ax), expected)
    assert ax.get_xlim() == (0.5, 2)


def test_difference_map_ignores_the_unit_and_is_positive_for_a_displaced_bin():
    model = POPULATION.count_model
    modes = model.modes + 5 * (np.arange(70) == 10)[:, None]
    displaced = with_model(replace(model, modes=modes).scaled(0.3))
    ratios = get_matrix(plot_distance_difference(POPULATION, displaced, ax=Figure().add_subplot()))
    assert ratios[10, 11] > 1
    assert np.nanmax(np.abs(ratios[11:, 11:])) < 0.1
    assert np.isnan(ratios[50]).all()


def test_radial_lines_break_between_chromosomes_and_have_confidence_bands():
    model = POPULATION.count_model
    refits = [replace(model, modes=factor * model.modes) for factor in (0.9, 1.1)]
    fits = {"a": with_model(model, refits), "b": POPULATION}
    ax = plot_radial_position(fits, ax=Figure().add_subplot())
    expected = np.insert(radial_position(POPULATION)["radial"], 40, np.nan)
    assert_allclose(ax.lines[1].get_ydata(), expected)
    assert len(ax.collections) == 1
    assert [label.get_text() for label in ax.get_xticklabels()] == ["1", "2"]


@pytest.mark.parametrize(
    ("arguments", "width"),
    [(["a.model"], 85), (["a.model", "$b_$.model"], 85), (["a.model", "--radial"], 170)],
)
def test_command_writes_a_figure_of_a_journal_width_with_nothing_cut_off(run, arguments, width):
    for name in ("a.model", "$b_$.model"):
        write_structure(POPULATION, name)
    run("plot", *arguments, "--dpi", 254, "-o", "figure.png")
    image = imread("figure.png")
    assert image.shape[1] == pytest.approx(10 * width, abs=1)
    assert (image[[0, -1]] == 1).all() and (image[:, [0, -1]] == 1).all()
