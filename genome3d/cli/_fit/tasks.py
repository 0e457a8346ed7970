"""Planning: the maps that one ``genome3d fit`` fits, and the output path of each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import h5py

from genome3d._data.contacts import ContactMap
from genome3d._data.diploid import DiploidContacts
from genome3d._data.nuclear import ABSENT, UNORDERED, mask_non_nuclear_contigs
from genome3d.cli._cells import read_homologs
from genome3d.cli._fit.config import FitConfig
from genome3d.cli._output import Summary, strip_selector
from genome3d.io import read_contacts, stored_cells, stored_chromosomes
from genome3d.io._cells.reading import has_phases
from genome3d.io._maps.overview import read_overview
from genome3d.io._maps.sources import open_source

# Separates a file from the name of a cell in it.
_CELL_SELECTOR = "::/cells/"
# An output with one of these extensions is a file, not a directory.
_FILE_EXTENSIONS = (".tsv", ".cif", ".pdb", ".3dg", ".xyz", ".csv", ".model")
# The format of the files in an output directory.
_BATCH_EXTENSION = ".tsv"


@dataclass(kw_only=True)
class FitTask:
    """One map to fit.

    Attributes
    ----------
    source : str
        The input, as the user gave it.
    extra_sources : sequence of str
        The other matrices of the same phased reads.
    chromosome : str or None
        The chromosome to fit, with --per-chromosome.
    model_path : Path or None
        Where the whole fit is kept, in addition to `output_path`.
    skip_reason : str or None
        Why that chromosome is not fitted, if the whole map shows a reason.
    contacts : ContactMap, DiploidContacts or None
        The map, if planning has read it already; `read_report` is then the reader's report.
    working_directory : Path
        The base of relative paths, since a worker may run in another directory.
    """

    source: str
    output_path: Path
    extra_sources: Sequence[str] = ()
    chromosome: str | None = None
    model_path: Path | None = None
    skip_reason: str | None = None
    contacts: ContactMap | DiploidContacts | None = None
    read_report: Summary = field(default_factory=dict)
    working_directory: Path = field(default_factory=Path.cwd)

    @property
    def name(self) -> str:
        """The label of the task in messages."""
        return f"{self.source} {self.chromosome or ''}".strip()

    def read_map(self, config: FitConfig, read_report: Summary) -> ContactMap | DiploidContacts:
        """Return the map, and add the reader's report to `read_report`."""
        if self.contacts is not None:
            return self.contacts
        paths = [
            str(self.working_directory / Path(source).expanduser())
            for source in (self.source, *self.extra_sources)
        ]
        read_options = config.read_options
        if self.chromosome is not None:
            read_options = read_options | {"region": [self.chromosome]}
        if config.is_bulk:
            return read_contacts(paths[0], **read_options, notes=read_report)
        return read_homologs(
            paths, require_phases=config.diploid, read_report=read_report, **read_options
        )


def plan_tasks(config: FitConfig, inputs: Sequence[str], output: str) -> list[FitTask]:
    """Return a task per input, cell or chromosome. Create the output directory if there is one."""
    output_path = Path(output).expanduser()
    is_directory = (
        output_path.is_dir()
        or output.endswith("/")
        or (config.per_chromosome and not output_path.suffix)
    )
    is_file = output_path.is_file() or output_path.suffix.lower() in _FILE_EXTENSIONS
    extra_sources: Sequence[str] = ()
    if config.diploid and not any(map(has_phases, inputs)):
        # Inputs without phases are the matrices of one sample.
        extra_sources = inputs[1:]
        inputs = inputs[:1]
    sources = [source for path in inputs for source in _expand_cells(path, to_one_file=is_file)]

    tasks = [
        FitTask(source=source, output_path=output_path, extra_sources=extra_sources)
        for source in sources
    ]
    if len(sources) > 1 or is_directory:
        if is_file:
            raise ValueError(
                f"With several inputs or cells, -o names a directory, not a file like {output}."
            )
        _assign_output_paths(tasks, output_path, [_get_stem(source) for source in sources])
        output_path.mkdir(parents=True, exist_ok=True)
    is_split = len(sources) == 1 and is_directory
    if config.per_chromosome:
        tasks = [subtask for task in tasks for subtask in _split_by_chromosome(task, config)]
        if is_split:
            stems = [_sanitize_name(str(task.chromosome)) for task in tasks]
            _assign_output_paths(tasks, output_path, stems)
    if config.is_bulk and (len(tasks) > 1 or is_directory):
        _assign_model_paths(tasks, is_joined=config.per_chromosome and not is_split)
    return tasks


def _expand_cells(path: str, *, to_one_file: bool) -> list[str]:
    """Return the URI of each cell in a .scool file or a table, or else the path itself."""
    cells = stored_cells(path)
    is_table = not h5py.is_hdf5(Path(path).expanduser())
    # The reader refuses a table of several cells, with a message that names their column.
    if not cells or (is_table and (to_one_file or len(cells) == 1)):
        return [path]
    return [path + _CELL_SELECTOR + name for name in cells]


def _get_stem(source: str) -> str:
    cell_name = source.partition(_CELL_SELECTOR)[2]
    if cell_name:
        return _sanitize_name(cell_name.removesuffix(".cool"))
    file_name = Path(strip_selector(source)).name
    return Path(re.sub(r"\.gz$", "", file_name, flags=re.IGNORECASE)).stem


def _sanitize_name(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", name)


def _assign_output_paths(tasks: list[FitTask], directory: Path, stems: list[str]) -> None:
    """Give each task a file in `directory`."""
    for task, stem in zip(tasks, stems, strict=True):
        task.output_path = directory / (stem + _BATCH_EXTENSION)
    _check_distinct_paths(tasks, [task.output_path for task in tasks])


def _assign_model_paths(tasks: list[FitTask], *, is_joined: bool) -> None:
    """Give each task a .model file beside its output, by chromosome if the output `is_joined`."""
    for task in tasks:
        infix = f".{_sanitize_name(str(task.chromosome))}" if is_joined else ""
        stem = _get_stem(task.output_path.name)
        task.model_path = task.output_path.with_name(f"{stem}{infix}.model")
    _check_distinct_paths(tasks, [task.model_path for task in tasks])


def _check_distinct_paths(tasks: list[FitTask], paths: Sequence[Path | None]) -> None:
    """Raise ValueError if two tasks have the same path, or paths that differ only in case."""
    task_by_path: dict[str, FitTask] = {}
    for task, path in zip(tasks, paths, strict=True):
        first_task = task_by_path.setdefault(str(path).lower(), task)
        if first_task is not task:
            raise ValueError(f"{first_task.name} and {task.name} would both be saved as {path}.")


def _split_by_chromosome(task: FitTask, config: FitConfig) -> list[FitTask]:
    """Let each worker read its chromosome from an indexed file; split any other map here."""
    if "region" not in config.read_options:
        names = stored_chromosomes(task.source)
        if names:
            with open_source(task.source) as source:
                assert not isinstance(source, Path)
                reasons = _find_skip_reasons(read_overview(source)) if config.is_bulk else {}
            return [replace(task, chromosome=name, skip_reason=reasons.get(name)) for name in names]
    contacts = task.read_map(config, task.read_report)
    rows_by_chromosome = contacts.bins.groupby("chrom", observed=True).indices
    reasons = _find_skip_reasons(contacts) if config.is_bulk else {}
    return [
        replace(
            task, chromosome=name, skip_reason=reasons.get(name), contacts=contacts.select(rows)
        )
        for name, rows in rows_by_chromosome.items()
    ]


def _find_skip_reasons(genome: ContactMap | DiploidContacts | None) -> dict[str, str]:
    """Return the category of each contig that has bins with contacts but is no chain."""
    if not isinstance(genome, ContactMap):
        return {}
    excluded = mask_non_nuclear_contigs(genome).findings.excluded_contigs
    return {name: category for name, category in excluded if category in (ABSENT, UNORDERED)}
