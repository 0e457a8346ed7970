"""The files of single cells and of phased reads."""
