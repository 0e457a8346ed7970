"""Loops over explicit lists of pairs."""
