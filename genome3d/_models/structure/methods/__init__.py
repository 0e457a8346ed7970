"""The published single-structure methods that do more than minimize one loss."""
