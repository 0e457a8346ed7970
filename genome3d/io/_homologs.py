"""Applying a chromosome name without a homolog, such as ``chr1``, to all of its homologs."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from genome3d.bins import match_chromosome

# The suffix that marks one copy of a chromosome: a parent, or a number.
_HOMOLOG_SUFFIX = re.compile(r"(?<=.)\((pat|mat|\d+)\)$")


def strip_homolog(name: str) -> str:
    """Remove the homolog from a chromosome name.

    >>> strip_homolog("chr1(pat)"), strip_homolog("chr1")
    ('chr1', 'chr1')
    """
    return _HOMOLOG_SUFFIX.sub("", name)


def match_homologs(name: str, chromosome_names: Sequence[str]) -> list[str]:
    """Return the chromosome that `name` matches, or else all of its homologs; possibly none.

    >>> match_homologs("21", ["chr21(pat)", "chr22(pat)", "chr21(mat)"])
    ['chr21(pat)', 'chr21(mat)']
    """
    chrom = match_chromosome(name, chromosome_names)
    if chrom is not None:
        return [chrom]
    stripped_names = [strip_homolog(candidate) for candidate in chromosome_names]
    chrom = match_chromosome(name, stripped_names)
    return [
        candidate
        for candidate, stripped_name in zip(chromosome_names, stripped_names, strict=True)
        if stripped_name == chrom
    ]


def expand_homologs(loci: pd.DataFrame, bins: pd.DataFrame, column: str = "chrom") -> pd.DataFrame:
    """Repeat each row of `loci` for every homolog that its chromosome has in `bins`.

    The rows keep their order and their index label, which therefore identifies the input row.
    `column` is respelled as in `bins`, except for a chromosome that `bins` lacks.
    """
    chromosome_names = list(bins["chrom"].cat.categories)
    codes, names = pd.factorize(loci[column])
    matches = [match_homologs(str(name), chromosome_names) or [str(name)] for name in names]
    homologs = pd.Series(matches, dtype=object).iloc[codes].reset_index(drop=True).explode()
    return loci.iloc[homologs.index].assign(**{column: homologs.to_numpy()})


def expand_homolog_pairs(pairs: pd.DataFrame, bins: pd.DataFrame) -> pd.DataFrame:
    """Apply `expand_homologs` to ``chrom1`` and ``chrom2``.

    Two loci on one chromosome stay on the same homolog, unless either names its homolog. Any other
    pair gets a row for every combination of homologs.
    """
    has_homolog = [
        pairs[column].astype(str).map(lambda name: strip_homolog(name) != name).to_numpy(bool)
        for column in ("chrom1", "chrom2")
    ]
    expanded = expand_homologs(pairs.reset_index(drop=True), bins, "chrom1")
    expanded = expand_homologs(expanded, bins, "chrom2")
    first = expanded["chrom1"]
    second = expanded["chrom2"]
    joins_homologs = (first != second) & (first.map(strip_homolog) == second.map(strip_homolog))
    expanded = expanded[~joins_homologs | np.any(has_homolog, axis=0)[expanded.index]]
    return expanded.set_axis(pairs.index[expanded.index])
