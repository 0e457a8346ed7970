"""Figures of structures, measurements and goodness of fit. They need the extra ``plot``."""

from genome3d.plotting._decay import Decay, fit_decay
from genome3d.plotting._distance_maps import plot_distance_difference, plot_distance_map
from genome3d.plotting._figures import plot_alpha_curve, plot_contact_maps, plot_count_distance
from genome3d.plotting._measurements import plot_pair_changes, plot_radial_position
from genome3d.plotting._page import PAGE_EXTENSIONS, write_view
from genome3d.plotting._report import write_report
from genome3d.plotting._structure import plot_structure

__all__ = [
    "PAGE_EXTENSIONS",
    "Decay",
    "fit_decay",
    "plot_alpha_curve",
    "plot_contact_maps",
    "plot_count_distance",
    "plot_distance_difference",
    "plot_distance_map",
    "plot_pair_changes",
    "plot_radial_position",
    "plot_structure",
    "write_report",
    "write_view",
]
