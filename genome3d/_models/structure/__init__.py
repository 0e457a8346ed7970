"""The models whose result is one structure."""
