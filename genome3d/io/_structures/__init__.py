"""Structure file formats."""
