"""Checks of one fit, by simulation or resampling."""
