"""Loops that sum a term between one bead and a row of sources."""
