"""Readers and writers of contact map files."""
