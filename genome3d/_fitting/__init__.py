"""The fit driver, which runs any model."""
