"""Genes from GTF and GFF3 annotations, whose lines gffutils parses."""

import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from genome3d.bins import BIN_COLUMNS
from genome3d.io._files import open_text
from genome3d.io._sniffing import read_head

# A feature line: chromosome, source, type, start, end, score, strand, phase and attributes.
_FEATURE_LINE = re.compile(r"[^\t]+\t[^\t]*\t([^\t]+)\t\d+\t\d+\t[^\t]*\t[-+.?]\t[^\t]*\t.*\S.*")
# The feature types that represent genes. A later pattern applies if no feature has an earlier one.
_GENE_TYPE_PATTERNS = ("(.*_|pseudo)?gene", "transcript|mRNA", ".*")
# The attributes that name a gene, in order of preference.
_NAME_ATTRIBUTES = (
    "gene_name",
    "gene_symbol",
    "gene",
    "Name",
    "locus_tag",
    "gene_id",
    "ID",
    "Parent",
)
# The attributes that the exons of one transcript share.
_TRANSCRIPT_ATTRIBUTES = ("transcript_id", "Parent")


def is_annotation_file(path: Path) -> bool:
    """Return whether a file is GTF or GFF3, by its first lines."""
    lines, _ = read_head(path)
    return any(map(_FEATURE_LINE.fullmatch, lines.values()))


def read_genes(path: Path) -> pd.DataFrame:
    """Return ``chrom``, the 0-based ``start``, ``end`` and ``name`` of each gene or transcript."""
    candidates = (list(_read_features(path, pattern)) for pattern in _GENE_TYPE_PATTERNS)
    features = pd.DataFrame(
        next(filter(None, candidates), []), columns=[*BIN_COLUMNS, "name", "transcript"]
    )
    by_transcript = features.groupby(["chrom", "name", "transcript"], sort=False, as_index=False)
    genes = by_transcript.agg(start=("start", "min"), end=("end", "max"))
    return genes[[*BIN_COLUMNS, "name"]].drop_duplicates(ignore_index=True)


def _read_features(path: Path, type_pattern: str) -> Iterator[tuple[str, int, int, str, str]]:
    """Yield the interval, gene name and transcript of the features whose type matches."""
    from gffutils.feature import feature_from_line

    matches_type = re.compile(type_pattern).fullmatch
    with open_text(path) as file:
        for line_number, line in enumerate(file, 1):
            if line.startswith(("##FASTA", ">")):
                return
            if line.startswith(("#", "track ", "browser ")) or not line.strip():
                continue
            match = _FEATURE_LINE.match(line)
            if match is None:
                raise ValueError(f"Line {line_number} lacks the nine fields of GTF and GFF3.")
            # Parsing attributes is slow, and most lines are exons.
            if not matches_type(match[1]):
                continue
            feature = feature_from_line(line.strip())
            if not 0 < feature.start <= feature.end:
                raise ValueError(f"Line {line_number}: the start must be from 1 to the end.")
            values = {key: ",".join(value) for key, value in feature.attributes.items()}
            name = next(filter(None, map(values.get, _NAME_ATTRIBUTES)), ".")
            transcript = next(filter(None, map(values.get, _TRANSCRIPT_ATTRIBUTES)), None)
            yield (
                feature.seqid,
                feature.start - 1,
                feature.end,
                name,
                transcript or f"#{line_number}",
            )
