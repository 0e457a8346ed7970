"""The fields that the row and list loops read and write for each bead.

A *table* has one row of `FIELD_COUNT` fields per bead or cluster. An axis-major buffer has the
same fields as its rows.
"""

AXIS_COUNT = 4  # Fields 0 to 3 are the coordinates in an input, and the gradient in an output.

# Input fields. Only clusters need the last two.
WEIGHT_FIELD = 4  # The factor of the bead in the weight of a pair.
CHAIN_FIELD = 5  # The index of the bead's chain.
MULTIPLICITY_FIELD = 6  # The number of beads in the cluster.
VARIANCE_FIELD = 7  # What the cluster's variance adds to a squared distance.
FIELD_COUNT = 8

# Output fields.
HESSIAN_FIELD = 4  # The sum of the curvatures of the bead's pairs.
LOG_WEIGHT_GRADIENT_FIELD = 5  # The derivative in the log of the bead's weight.
OUTPUT_COUNT = 6
