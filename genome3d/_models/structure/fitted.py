"""Embedding new bins against one fitted structure."""

from dataclasses import replace

import numpy as np

from genome3d._data.blocks import ContactBlock
from genome3d._data.count_model import CountModel
from genome3d._data.pixels import get_row_indices, with_data
from genome3d._kernels.formulas.interface import UNMEASURED
from genome3d._kernels.rows.placement import optimize_positions
from genome3d._kernels.rows.row_loop import make_csr_rows
from genome3d._kernels.rows.tree import OPENING_THRESHOLD, ClusterTree
from genome3d._models import fitted
from genome3d._models.fitted import FittedModel, QueryRows
from genome3d._solvers.context import Context
from genome3d._typing import Array
from genome3d.bins import get_chromosome_codes

_TRUST_RADIUS = 0.7  # Relative to the target distance of a row's highest frequency.


class FittedStructure(FittedModel):
    """Embeds each new row at its maximum likelihood position, with the fitted bins fixed."""

    def embed_new_bins(self, block: ContactBlock, context: Context) -> Array:
        return self.fit_rows(QueryRows(self, block), context).modes

    def fit_rows(self, rows: QueryRows, context: Context) -> CountModel:
        row_model = rows.row_model
        column_model = rows.column_model
        new_rows = rows.rows_to_embed
        if not len(new_rows):
            return row_model

        counts = rows.counts[new_rows]
        chains = row_model.chains.copy()
        if rows.block.row_bins is None:  # Use the chromosome of each row's highest count.
            chains[new_rows] = column_model.chains[counts.argmax(axis=1)]
        else:
            chains[new_rows] = get_chromosome_codes(rows.block.row_bins)[new_rows]

        # Initialize at the centroid of each row's partners, weighted by squared frequency.
        frequencies = counts.data / column_model.bias[counts.indices]
        peak_frequencies = np.maximum.reduceat(frequencies, counts.indptr[:-1])
        relative_frequencies = frequencies / peak_frequencies[get_row_indices(counts)]
        partner_weights = with_data(counts, relative_frequencies**2)
        coords = row_model.modes.copy()
        weight_sums = partner_weights.sum(axis=1)[:, None]
        coords[new_rows] = partner_weights @ column_model.modes / weight_sums

        weights = row_model.bias * row_model.beta
        peak_distances = (peak_frequencies / weights[new_rows]) ** (1 / row_model.alpha)
        trust_radii = np.zeros(len(coords))
        trust_radii[new_rows] = _TRUST_RADIUS * peak_distances

        tree = ClusterTree(column_model.bias, column_model.chains)
        tree.coords[:, :3] = column_model.modes
        tree.upward_pass(row_model.alpha, update_variances=True)
        observations = rows.counts + UNMEASURED * rows.unmeasured
        observations.sort_indices()
        is_exact = len(column_model) <= fitted.MAX_EXACT_BINS
        optimize_positions(
            coords,
            row_indices=new_rows,
            rows=make_csr_rows(observations, rows.band_start, rows.band_end, np.float32),
            tree=tree,
            opening_threshold=0.0 if is_exact else OPENING_THRESHOLD,
            alpha=float(row_model.alpha),
            squared_trans_offset=self.count_model.spread**2,
            weights=np.zeros_like(weights) if rows.fit_bias else weights,
            chains=chains,
            trust_radii=trust_radii,
            thread_pool=context.thread_pool,
        )
        return replace(row_model, modes=coords, chains=chains)
