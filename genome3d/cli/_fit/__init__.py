"""``genome3d fit``: its options, configuration, planning, execution and summary."""
