"""Saving structures as a static image of a given print width."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from genome3d._data.structure import Structure

# The extensions of static images.
IMAGE_EXTENSIONS = [".png", ".pdf", ".svg", ".jpg"]
# Millimeters per inch.
MM_PER_INCH = 25.4
# The margin around the figure, in inches.
_MARGIN = 0.05
# The number of fixed-point iterations that fit the figure to its width.
_RESIZE_ITERATIONS = 6


def save_figure(
    structures: dict[str, "Structure"], path: str, width: float = 100, dpi: int = 300, **style: Any
) -> None:
    """Save one panel, `width` mm wide, per title in `structures`. `style` is `plot_structure`'s."""
    from matplotlib.figure import Figure
    from matplotlib.transforms import Bbox

    from genome3d.io import atomic_path
    from genome3d.plotting import plot_structure

    n_panels = len(structures)
    target_width = n_panels * width / MM_PER_INCH
    figure = Figure((target_width, target_width), dpi)
    for panel_number, (title, structure) in enumerate(structures.items(), 1):
        ax = figure.add_subplot(1, n_panels, panel_number)
        plot_structure(structure, ax=ax, **style).set_title(title)

    # Legends have a fixed size, so resize the panels to the remaining width. Nothing is cropped.
    for _ in range(_RESIZE_ITERATIONS):
        content_width = figure.get_tightbbox().width
        figure_width = figure.get_figwidth() + target_width - 2 * _MARGIN - content_width
        figure_width = max(figure_width, target_width / 2)
        figure.set_size_inches(figure_width, figure_width / n_panels)
    bounds = figure.get_tightbbox().padded(_MARGIN)
    final_width = max(target_width, bounds.width - _MARGIN / 2)
    bounds = Bbox.from_bounds(bounds.x0, bounds.y0, final_width, bounds.height)
    with atomic_path(path) as temporary_path:
        figure.savefig(temporary_path, dpi=dpi, bbox_inches=bounds)
