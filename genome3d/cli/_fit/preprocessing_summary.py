"""The lines of a fit's summary that describe the preprocessed map."""

from collections.abc import Sequence

from genome3d._data.contacts import ContactMap
from genome3d.bins import argsort_bins, compute_bin_width, format_size, has_positions
from genome3d.cli._output import Summary
from genome3d.depth import supported_coarsening

# The descriptions of the balancing methods that are not acronyms.
_BALANCING_LABELS = {"none": "map as given", "baits": "baits balanced", "local": "balanced locally"}
# The number of contigs or rearrangements that a line lists.
_MAX_LISTED_ITEMS = 6
# The number of copy-number segments that a line lists.
_MAX_LISTED_SEGMENTS = 60


def describe_balancing(prepared: ContactMap) -> str:
    """Return the name of the balancing method that was applied."""
    method = str(prepared.findings.balancing)
    return _BALANCING_LABELS.get(method, method.upper())


def summarize_preprocessing(prepared: ContactMap) -> Summary:
    """Return a line for each correction that was applied, and for insufficient depth."""
    report = prepared.findings
    summary = {}
    if report.excluded_contigs:
        summary["Excluded"] = _describe_excluded_contigs(report.excluded_contigs)
    if (prepared.copy_number != 1).any():
        summary["Copy number"] = _describe_copy_numbers(prepared)
    if report.rearrangements:
        summary["Rearrangements"] = _format_list(report.rearrangements, separator="; ")
    if report.baits:
        summary["Capture"] = f"{report.baits:,} baits; pairs without one were not measured"
    if report.unmeasured_blocks:
        blocks = _format_list([f"{first} x {second}" for first, second in report.unmeasured_blocks])
        summary["Not measured"] = f"the file has no contacts for {blocks}"
    if report.outlier_count:
        summary["Outlier pixels"] = f"{report.outlier_count:,} ignored"
    if prepared.has_whole_counts:
        coarsening_factor = supported_coarsening(prepared)
        if coarsening_factor != 1:
            summary["Depth"] = _describe_insufficient_depth(prepared, coarsening_factor)
    return summary


def _format_list(
    items: Sequence[str], separator: str = ", ", max_items: int = _MAX_LISTED_ITEMS
) -> str:
    text = separator.join(items[:max_items])
    if len(items) > max_items:
        text += f" and {len(items) - max_items:,} more"
    return text


def _describe_excluded_contigs(excluded_contigs: Sequence[tuple[str, str]]) -> str:
    names_by_reason: dict[str, list[str]] = {}
    for name, reason in excluded_contigs:
        names_by_reason.setdefault(reason, []).append(name)
    return "; ".join(
        f"{_format_list(names)} ({reason})" for reason, names in names_by_reason.items()
    )


def _describe_copy_numbers(prepared: ContactMap) -> str:
    """List the segments whose relative copy number is not 1."""
    bins = prepared.bins.assign(copies=prepared.copy_number.round(2))
    bins = bins.take(argsort_bins(prepared.bins))
    keys = bins[["chrom", "copies"]]
    segment_ids = keys.ne(keys.shift()).any(axis=1).cumsum()
    bin_counts = bins["chrom"].value_counts()
    descriptions = []
    for _, segment in bins[bins["copies"] != 1].groupby(segment_ids):
        chrom, start, copies = segment[["chrom", "start", "copies"]].iloc[0]
        region = chrom
        if len(segment) < bin_counts[chrom]:
            region = f"{chrom}:{start:,}-{segment['end'].iloc[-1]:,}"
        descriptions.append(f"{region} x{copies:g}")
    text = _format_list(descriptions, separator="; ", max_items=_MAX_LISTED_SEGMENTS)
    return f"{text} (the rest x1)"


def _describe_insufficient_depth(prepared: ContactMap, coarsening_factor: int | None) -> str:
    if coarsening_factor is None:
        return "too shallow: even whole chromosomes have under 1,000 contacts"
    if has_positions(prepared.bins):
        bin_size = coarsening_factor * compute_bin_width(prepared.bins)
        recommendation = f"--resolution {format_size(bin_size)}"
    else:
        recommendation = f"bins {coarsening_factor} times as wide"
    return f"too shallow for this resolution; the map supports {recommendation}"
