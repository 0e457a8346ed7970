"""The HTML page, in headless Chromium and without a network or a GPU."""

import io
import shlex

import numpy as np
import pytest
from matplotlib.colors import rgb_to_hsv
from PIL import Image
from populations import make_population

from genome3d import Structure, analysis
from genome3d.bins import make_bins
from genome3d.datasets import make_genome, make_helix, simulate_counts
from genome3d.io import write_structure
from genome3d.plotting import write_report, write_view

MARKUP = "</script><img src=x onerror=alert(1)><!--<script>"
# The hues of the first two chromosomes, which shading preserves.
BLUE = 0.568
ORANGE = 0.078
HIDE_OVERLAYS = "#fit, #locus, #subject { display: none }"


@pytest.fixture(scope="module")
def structure():
    bins = make_bins({MARKUP: 400_000, "chr2": 400_000}, 10_000)
    tracks = {MARKUP: np.r_[np.arange(40.0), np.full(40, np.nan)]}
    return Structure(make_helix(80, turns=2), bins, tracks=tracks)


def capture_screen(page):
    page.wait_for_selector("body[data-ready]")
    return Image.open(io.BytesIO(page.locator("#plot").screenshot(style=HIDE_OVERLAYS))).convert(
        "RGB"
    )


def capture_scene(page):
    """Return a screenshot without the legend."""
    return capture_screen(page).crop((0, 0, *page.evaluate("stage.size")))


def find_hue_pixels(image, hue):
    colors = rgb_to_hsv(np.asarray(image) / 255)
    return np.argwhere((np.abs(colors[..., 0] - hue) < 0.02) & (colors[..., 1] > 0.3))


def compute_foreground_mask(image):
    return np.asarray(image.convert("RGB")).min(axis=2) < 225


def compute_bounds(image):
    """Return left, top, right and bottom of the foreground, as fractions of the image size."""
    points = np.argwhere(compute_foreground_mask(image))[:, ::-1] / image.size
    return np.r_[points.min(axis=0), points.max(axis=0)]


def correlate_foregrounds(*images):
    first, second = (
        image.crop(tuple(compute_bounds(image) * np.tile(image.size, 2)))
        .resize((80, 80))
        .convert("RGB")
        for image in images
    )
    return np.corrcoef(np.ravel(first), np.ravel(second))[0, 1]


def drag_mouse(page, right, down):
    page.mouse.move(500, 200)
    page.mouse.down()
    page.mouse.move(500 + right, 200 + down, steps=2)
    page.mouse.up()


def download_png(page):
    with page.expect_download() as download_info:
        page.click("#download")
    return Image.open(download_info.value.path())


def test_names_are_literal_and_hovering_shows_the_locus(open_page, structure, tmp_path):
    write_view(structure, tmp_path / "view.html", title=MARKUP, marks=[f"{MARKUP}:0"])
    page = open_page()
    assert page.title() == page.inner_text("h1") == MARKUP
    assert page.locator("#chromosomes label").all_text_contents() == [" chr2", f" {MARKUP}"]
    assert page.locator("#color option").all_text_contents() == ["chromosome", "position", MARKUP]
    orange = find_hue_pixels(capture_scene(page), ORANGE)
    assert len(orange) > 500
    assert len(find_hue_pixels(capture_scene(page), BLUE)) > 500

    row, column = orange[len(orange) // 2].tolist()
    page.locator("#plot").hover(position={"x": column, "y": row})
    locus, value = page.wait_for_selector("#locus:not(:empty)").text_content().split("\n")
    bead = int(value.removeprefix(f"{MARKUP}: "))
    assert locus == f"{MARKUP}:{bead * 10_000:,}-{(bead + 1) * 10_000:,}"

    page.get_by_label("chr2").uncheck()
    assert len(find_hue_pixels(capture_screen(page), BLUE)) == 0
    page.locator("#chromosomes input").last.uncheck()
    assert not compute_foreground_mask(capture_screen(page)).any()


def test_one_chromosome_fills_the_view_and_rotates_about_its_center(open_page, tmp_path):
    genome = make_genome([60, 40])
    # The documented layout of separate fits: along x, with a gap of a tenth of the width.
    coords = genome.coords.copy()
    coords[:60, 0] -= coords[:60, 0].min()
    coords[60:, 0] += 1.1 * coords[:60, 0].max() - coords[60:, 0].min()
    write_view(genome.with_coords(coords), tmp_path / "view.html")
    page = open_page()
    assert page.evaluate("stage.size[1]") < 480 - 40  # A legend, and the caption.
    page.get_by_text("only").last.click()
    left, top, right, bottom = compute_bounds(capture_scene(page))
    assert max(right - left, bottom - top) > 0.9
    np.testing.assert_allclose([left + right, top + bottom], 1, atol=0.02)
    drag_mouse(page, 230, 0)
    assert compute_bounds(capture_scene(page))[[0, 2]].mean() == pytest.approx(0.5, abs=0.05)


def test_download_and_static_figure_match_the_screen(open_page, run):
    write_structure(make_genome([60, 40, 30]), "s.tsv")
    run("view", "s.tsv", "-o", "view.html")
    page = open_page()
    page.get_by_label("chr2").uncheck()
    before = compute_foreground_mask(capture_scene(page))
    drag_mouse(page, 120, 70)
    page.mouse.wheel(0, -200)
    page.wait_for_function("stage.zoom > 1.2")
    rotation = page.evaluate("[stage.rotation, stage.zoom]")
    assert (compute_foreground_mask(capture_scene(page)) != before).mean() > 0.1
    page.select_option("#color", "position")
    assert page.evaluate("[stage.rotation, stage.zoom]") == rotation
    screenshot = capture_screen(page)
    assert (
        compute_foreground_mask(screenshot)[page.evaluate("stage.size[1]") :].sum() > 2000
    )  # The legend.
    assert np.array_equal(download_png(page).convert("RGB"), screenshot)

    page.select_option("#size", "85")
    print_image = download_png(page)
    assert print_image.width == 2008
    assert print_image.info["dpi"] == pytest.approx((600, 600), abs=0.1)
    scene_height = page.evaluate("stage.computeContentExtent()") @ np.array([0, 2008])
    scene_height /= page.evaluate("stage.computeContentExtent()[0]")
    print_scene = print_image.crop((0, 0, 2008, scene_height))
    assert correlate_foregrounds(print_scene, capture_scene(page)) > 0.95

    run(*shlex.split(page.input_value("#command"))[1:-1], "still.png", "--dpi", 120)
    static_image = Image.open("still.png")
    columns = np.flatnonzero(compute_foreground_mask(static_image).any(axis=0))
    static_image = static_image.crop(
        (0, 0, int(columns[np.diff(columns).argmax()]) + 1, static_image.height)
    )
    assert correlate_foregrounds(static_image, capture_scene(page)) > 0.9


def test_find_pin_measure_and_step_through_conformations(open_page, tmp_path):
    population = analysis.calibrate(
        make_population([40, 30], excluded_rows=[12]), "1:0", "1:1Mb", 400
    )
    write_view(population, tmp_path / "view.html", n_cells=3)
    page = open_page()
    genes = f"track name=x\r\n2\t1200000\t1300000\tSox2\r\n1\t5\t9\t{MARKUP}\r\nX\t1\t2\tXist\r\n"
    (tmp_path / "genes.bed").write_text(genes)
    page.set_input_files("#genes", tmp_path / "genes.bed")
    page.get_by_text("2 of 3 have a position").wait_for()
    for query, message in [("1:1.25 Mb", "excluded"), ("Oct4", "no loaded gene"), ("SOX2", "")]:
        page.fill("#find", query)
        page.press("#find", "Enter")
        assert message in page.inner_text("#message")
    assert page.inner_text("#pin").startswith("Sox2\nchr2:1,200,000-1,300,000")
    screenshot = capture_scene(page)
    assert (
        max(screenshot.getpixel((screenshot.width // 2, screenshot.height // 2))) < 40
    )  # Its dot.
    nearest = analysis.neighbors(population, "chr2:1.2Mb", 8)
    assert page.locator("#neighbors div").all_text_contents() == [
        f"{row.chrom}:{row.start:,}-{row.end:,}{row.distance:.3g}" for row in nearest.itertuples()
    ]

    row, column = find_hue_pixels(screenshot, BLUE)[200].tolist()
    page.locator("#plot").click(position={"x": column, "y": row})
    page.click("#next")
    locus, rms_text, *_, conformation_text = (
        page.inner_text("#distance").removeprefix("To ").split("\n")
    )
    expected = analysis.distances(population, [("chr2:1.2Mb", locus)])
    assert rms_text == f"{float(format(expected['distance'][0], '.3g')):,g} nm"
    conformation = population.count_model.sample(3)[0]
    distance = np.linalg.norm(conformation[52] - conformation[expected["start2"][0] // 100_000])
    assert float(conformation_text.split()[-2].replace(",", "")) == pytest.approx(
        distance, rel=0.005
    )
    page.wait_for_selector("body[data-ready]")
    arguments = shlex.split(page.input_value("#command"))
    assert "--cells 3 --seed 0 --model 1" in " ".join(arguments)
    marks = [argument for argument in arguments if "=chr" in argument]
    assert marks[:2] == ["Sox2=chr2:1200000", f"{MARKUP}=chr1:0"]
    write_view(population, tmp_path / "view.html", marks=marks, n_cells=0)
    assert open_page().evaluate("stage.marks") == page.evaluate("stage.getLabeledBeads()")


def test_phone_viewport_fits_and_handles_taps_and_pinches(open_page, structure, tmp_path):
    write_view(structure, tmp_path / "view.html")
    page = open_page(390, 720, has_touch=True, is_mobile=True)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    left, top, right, bottom = compute_bounds(capture_scene(page))
    assert min(left, top, 1 - right, 1 - bottom) > 0
    assert max(right - left, bottom - top) > 0.9
    row, column = find_hue_pixels(capture_scene(page), BLUE)[300].tolist()
    page.touchscreen.tap(column, row)
    assert page.inner_text("#pin").startswith("chr2:")
    session = page.context.new_cdp_session(page)
    for event_type, gap in [
        ("touchStart", 30),
        ("touchMove", 45),
        ("touchMove", 60),
        ("touchEnd", 0),
    ]:
        touch_points = [{"x": 195 + side * gap, "y": 200} for side in (-1, 1) if gap]
        session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": touch_points})
    assert page.evaluate("stage.zoom") == pytest.approx(2, rel=0.05)


def test_report_shows_summary_hints_and_figures(open_page, structure, tmp_path):
    fitted = Structure(structure, structure.bins, metadata={"method": MARKUP})
    write_report(fitted, simulate_counts(structure, alpha=-2), tmp_path / "view.html")
    page = open_page()
    rows = [row.split("\t") for row in page.locator("tr").all_inner_texts()]
    summary = {name: value for name, value, _ in rows}
    assert summary["Method"] == MARKUP
    assert float(summary["alpha"][:5]) == pytest.approx(-2, abs=0.03)
    assert [name for name, _, hint in rows if not hint] == ["Describes", "Method"]
    assert page.evaluate("[...document.images].map((image) => image.naturalWidth)") == [900] * 4


def test_100_000_beads_are_all_drawn(open_page, tmp_path):
    walk = np.random.default_rng(0).normal(size=(100_000, 3)).cumsum(axis=0)
    write_view(Structure(walk, lengths=[50_000, 50_000]), tmp_path / "view.html")
    page = open_page()
    assert page.evaluate("stage.beads.length") == 100_000
    assert len(find_hue_pixels(capture_scene(page), BLUE)) > 5000
