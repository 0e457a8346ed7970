"""The order and the homologs of chromosomes, for lists and legends."""

import re
from collections.abc import Sequence

from genome3d.io._homologs import strip_homolog

_ROMAN_NUMERAL = re.compile(r"(?=.)(x{0,3})(ix|iv|v?i{0,3})")
_ROMAN_UNITS = ["", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"]
# Sex chromosomes follow the numbered chromosomes, and precede all other contigs.
_SEX_CHROMOSOMES = ("x", "y", "w", "z")


def get_homolog(name: str) -> str:
    """Return the homolog in a chromosome name, or an empty string.

    >>> get_homolog("chr1(pat)"), get_homolog("chr1")
    ('pat', '')
    """
    return name[len(strip_homolog(name)) + 1 : -1]


def group_homologs(names: Sequence[str]) -> dict[str, list[int]]:
    """Map each chromosome, in natural order, to the indices of its homologs in `names`.

    >>> group_homologs(["chr10", "chrM", "chr2(pat)", "chrX", "chr2(mat)"])
    {'chr2': [2, 4], 'chr10': [0], 'chrX': [3], 'chrM': [1]}
    >>> list(group_homologs(["chrII", "chrIX", "chrV", "chrX", "chrXI"]))
    ['chrII', 'chrV', 'chrIX', 'chrX', 'chrXI']
    """
    groups: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        groups.setdefault(strip_homolog(name), []).append(index)
    labels = {name: name.lower().removeprefix("chr") for name in groups}
    is_roman = any(label != "x" and _ROMAN_NUMERAL.fullmatch(label) for label in labels.values())
    ordered_names = sorted(groups, key=lambda name: _make_sort_key(labels[name], is_roman=is_roman))
    return {name: groups[name] for name in ordered_names}


def _make_sort_key(label: str, *, is_roman: bool) -> tuple[bool, list[str | int]]:
    """Split `label` into alternating text and numbers, so that numbers compare by value."""
    numeral = _ROMAN_NUMERAL.fullmatch(label)
    if is_roman and numeral:
        label = str(10 * len(numeral[1]) + _ROMAN_UNITS.index(numeral[2]))
    parts = re.split(r"(\d+)", label)
    is_other_contig = bool(parts[0]) and label not in _SEX_CHROMOSOMES
    return is_other_contig, [int(part) if index % 2 else part for index, part in enumerate(parts)]
