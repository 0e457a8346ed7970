"""Readers of contact maps in text formats."""
