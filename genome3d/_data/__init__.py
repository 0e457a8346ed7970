"""The data model: contact maps, blocks of them, and structures."""
