"""The page's loci and distances against the library's, and its controls, in real browsers."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from populations import make_nucleus, make_population

from genome3d import Structure, analysis
from genome3d.bins import BIN_COLUMNS, make_bins
from genome3d.io import write_structure
from genome3d.plotting import write_view

GRAMMAR = json.loads((Path(__file__).parents[1] / "locus_cases.json").read_text())
PARSE_CASES = """data.cases.map(({ text }) => {
  try {
    const { chrom, start, end } = parseLocus(text, genes);
    return matchHomologs(chrom).map((code) => [data.chromosomes[code], start, end]);
  } catch (error) {
    return error.message;
  }
})""".replace("data.cases", json.dumps(GRAMMAR["cases"]))


def find_loci(page, *texts):
    for text in texts:
        page.fill("#find", text)
        page.press("#find", "Enter")


def format_length(value):
    return f"{float(f'{value:.3g}'):,g}"


def assert_shows_distances(page, structure, first, second):
    """Check each row of `analysis.distances` against the panel."""
    find_loci(page, first, second)
    text = page.inner_text("#distance")
    table = analysis.distances(structure, [(first, second)])
    units = table.attrs["units"]
    rows = table.filter(regex="distance|q\\d|median|ci_").map(format_length).to_dict("records")
    assert page.locator("#distance b").all_inner_texts() == [
        f"{row['distance']} {units}" for row in rows
    ]
    for row in rows:
        if row["median"] != "nan":
            assert table.attrs["basis"] in text
            assert "Median {median}; 90% of the values: {q05} to {q95} ".format(**row) in text
        if "ci_low" in row:
            assert f"Interval: {row['ci_low']} to {row['ci_high']} {units}" in text
            assert table.attrs["intervals"] in text
    page.click("#unpin")


def write_grammar_page(path):
    """Write the chromosomes of the grammar, with chr3R's gene Dl behind a bead of chr2L."""
    sizes = dict.fromkeys(GRAMMAR["chromosomes"], GRAMMAR["chromosomeSize"])
    bins = make_bins(sizes, GRAMMAR["binWidth"])
    coords = np.full((len(bins), 3), np.nan)
    # Each chain lies along x, and the view is along z, in which the coordinates vary least.
    for index in range(len(sizes)):
        y, z = (0, 1 - 2 * index) if index < 2 else (10 * (-1) ** index * index, 0)
        rows = 300 * index + np.arange(150, 240)
        coords[rows] = np.column_stack([3 * np.arange(90), np.full(90, y), np.full(90, z)])
    structure = Structure(coords, bins)
    genes = pd.DataFrame(GRAMMAR["genes"], columns=[*BIN_COLUMNS, "name"])
    write_view(structure, path, genes=genes, marks=["Dl", "dl"])
    return structure, genes


def check_grammar_and_hidden_marks(evaluate, click, structure, genes):
    for case, result in zip(GRAMMAR["cases"], evaluate(PARSE_CASES), strict=True):
        assert result == case["loci"] if "loci" in case else case["error"] in result, case
    positions = evaluate("stage.marks.map(({ bead }) => stage.projectToScreen(bead))")
    front_chromosomes = set()
    for x, y in positions:
        front_bead = f"stage.renderer.pickBead({x}, {y}, 5, stage.size[0])"
        front_chromosomes.add(evaluate(f"data.chrom[{front_bead}]"))
        click(x, y)
    assert len(front_chromosomes) == 1  # So one of the two marks is behind the other chromosome.
    [expected] = analysis.distances(structure, [("Dl", "dl")], genes=genes)["distance"]
    assert evaluate("getElement('pin').innerText").startswith("Dl\nchr3R:19,300,000")
    text = evaluate("getElement('distance').innerText")
    assert text.startswith(f"To dl\nchr2L:17,400,000-17,500,000\n{expected:.3g} model units")


def test_grammar_and_hidden_marks_in_chromium(open_page, tmp_path):
    inputs = write_grammar_page(tmp_path / "view.html")
    page = open_page()
    left = page.locator("#plot").bounding_box()["x"]
    check_grammar_and_hidden_marks(
        page.evaluate, lambda x, y: page.mouse.click(left + x, y), *inputs
    )


def test_grammar_hidden_marks_and_envelope_in_firefox(firefox, tmp_path):
    def evaluate(expression):
        return firefox.execute_script(
            "return window.eval(arguments[0])", [expression], sandbox=None
        )

    def click(x, y):
        left = evaluate("stage.canvas.getBoundingClientRect().x")
        mouse = firefox.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        mouse.pointer_move(round(left + x), round(y)).click().perform()

    inputs = write_grammar_page(tmp_path / "view.html")
    firefox.navigate((tmp_path / "view.html").as_uri())
    check_grammar_and_hidden_marks(evaluate, click, *inputs)

    write_view(make_nucleus(), tmp_path / "nucleus.html")
    firefox.navigate((tmp_path / "nucleus.html").as_uri())
    assert evaluate("getElement('subject').innerText") == "Conformation 1 of 3"
    inside_envelope = "stage.size[0] / 2, 0.08 * stage.size[1], 1, 1"
    pixel = evaluate(f"[...stage.canvas.getContext('2d').getImageData({inside_envelope}).data]")
    assert 200 < pixel[0] < pixel[2] < 255


@pytest.mark.parametrize("library_count", [0, 2])
def test_population_distances_have_the_intervals_of_the_library(open_page, tmp_path, library_count):
    population = make_population([40, 30])
    model = replace(population.count_model, chains=np.repeat([0, 1, 2], [20, 20, 30]))
    noise = np.random.default_rng(0).normal(size=(5, *model.modes.shape))
    scales = [0.2, 0.2, 0.2, 0.6, 0.6]
    population.count_model = model
    population.replicates = [
        replace(model, modes=model.modes + scale * offsets)
        for scale, offsets in zip(scales, noise, strict=True)
    ]
    population.metadata = {"n_libraries": library_count, "model_errors": np.linspace(0, 0.2, 33)}
    write_view(population, tmp_path / "view.html", n_cells=1)
    page = open_page()
    assert page.inner_text("#subject") == "Consensus embedding"
    for second in ("chr1:1.5Mb", "chr1:3-3.5Mb", "chr2:1Mb"):
        assert_shows_distances(page, population, "chr1:1Mb", second)


def test_undefined_distances_give_their_cause(open_page, run):
    population = make_population([40])
    population.metadata["max_separation"] = 1_000_000
    write_structure(population, "a.model")
    write_structure(population, "a.tsv")
    for name, expected in [("a.model", "beyond 1Mb"), ("a.tsv", "Measure the .model file")]:
        run("view", name, "-o", "view.html")
        page = open_page()
        find_loci(page, "chr1:1Mb", "chr1:2.1Mb")
        assert expected in page.inner_text("#distance")
        assert page.locator("#distance b").count() == 0


def test_loci_genes_and_tracks_apply_to_both_homologs(open_page, run):
    names = [f"chr{number}({parent})" for number in (10, 2) for parent in ("pat", "mat")]
    bins = make_bins(dict.fromkeys(names, 500_000), 100_000)
    diploid = Structure(np.random.default_rng(0).normal(size=(20, 3)), bins)
    write_structure(diploid, "a.tsv")
    Path("first.bed").write_text("chr2\t100000\t100500\tA\n")
    Path("second.bed").write_text("chr10\t300000\t300500\tB\n")
    Path("t.bedGraph").write_text("chr2\t100000\t200000\t7\nchr2\t200000\t300000\t8\n")
    run("view", "a.tsv", "--genes", "first.bed", "--track", "t.bedGraph", "-o", "view.html")
    page = open_page()
    assert page.locator("#chromosomes label").all_text_contents() == [" chr2", " chr10"]
    assert page.evaluate("stage.marks.map(({ bead }) => stage.scale.values[bead])") == [7, 7]
    for second in ("chr2:400kb", "chr2(mat):400kb", "chr10:0"):
        assert_shows_distances(page, diploid, "chr2:100kb", second)
    page.set_input_files("#genes", "second.bed")
    page.get_by_text("1 of 1 have a position").wait_for()
    find_loci(page, "A", "B")
    assert page.locator("#distance b").count() == 4
    page.select_option("#homolog", "mat")
    assert page.evaluate("stage.beads") == [*range(5, 10), *range(15, 20)]


def test_nucleus_is_measured_stepped_cut_and_followed(open_page, run):
    nucleus = make_nucleus()
    write_structure(nucleus, "a.model")
    run("view", "a.model", "--color", "radial", "-o", "view.html")
    page = open_page()
    assert page.inner_text("#subject") == "Conformation 1 of 3"
    radii = analysis.radial_position(nucleus)["radial"][nucleus.ensemble.bead_bins]
    assert page.evaluate("stage.scale.values") == pytest.approx(radii, rel=1e-4)
    for second in ("chr1:400kb", "chr2:0"):
        assert_shows_distances(page, nucleus, "chr1:0", second)

    page.click("#fit")
    page.fill("#cut", "0.5")
    page.wait_for_selector("body[data-ready]")
    drawn_beads = set(page.evaluate("[...new Set(stage.renderer.buffers.beadIndex)]")) - {-1}
    depths = nucleus.ensemble.conformations[0] @ page.evaluate("stage.axes[2]")
    assert drawn_beads == set(np.flatnonzero(depths <= 0))

    find_loci(page, "chr2:100kb")
    page.locator("#plot").press("+")
    for name in ("Conformation 2 of 3", "Conformation 3 of 3", "Consensus embedding"):
        page.click("#next")
        page.wait_for_selector("body[data-ready]")
        assert page.inner_text("#subject") == name
        position, size = page.evaluate("[stage.projectToScreen(9), stage.size]")
        assert position == pytest.approx(np.divide(size, 2), abs=0.01)
    for _ in range(2):
        run(*page.input_value("#command").replace("'", "").split()[1:-1], "a.png", "--dpi", 30)
        page.click("#next")
        page.wait_for_selector("body[data-ready]")


def test_controls_and_view_agree_after_back(open_page, tmp_path):
    write_view(make_nucleus(), tmp_path / "view.html")
    page = open_page()
    page.select_option("#color", "position")
    page.select_option("#homolog", "2")
    page.get_by_label("chr2").uncheck()
    page.click("#next")
    page.fill("#thickness", "1")
    page.goto("about:blank")
    page.go_back()
    page.wait_for_selector("body[data-ready]")
    assert page.input_value("#color") == page.evaluate("stage.scale?.name ?? 'chromosome'")
    assert page.input_value("#model") == page.evaluate("stage.model.name")
    assert 2 ** float(page.input_value("#thickness")) == page.evaluate("stage.thickness")
    assert page.evaluate("[...getSelectedCodes()]") == page.evaluate("[...stage.codes]")


def test_print_labels_have_seven_points_and_cover_no_dot(open_page, tmp_path):
    marks = [f"GENE{k}=chr1:{k}00kb" for k in range(1, 13)]
    write_view(make_population([150]), tmp_path / "view.html", marks=marks, n_cells=0)
    page = open_page(1400, 600)
    page.select_option("#size", "85")
    page.evaluate("stage.draw = () => {}")  # Keep the layout of the download.
    with page.expect_download():
        page.click("#download")
    labels, (width, _), font = page.evaluate("[stage.labels, stage.size, FONT]")
    assert float(font.split("px")[0]) / width * 85 / 25.4 * 72 >= 7
    boxes = np.array([label["box"] for label in labels])
    dots = np.array([label["position"] for label in labels])
    obstacles = np.vstack([boxes, np.hstack([dots - 4.5, dots + 4.5])])
    overlaps = (boxes[:, None, :2] < obstacles[:, 2:]) & (obstacles[:, :2] < boxes[:, None, 2:])
    assert overlaps.all(axis=2).sum(axis=1).tolist() == [1] * 12
