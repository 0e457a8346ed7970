"""The estimators for single cells and for both homologs."""
