"""Runners that are too long for their toolchain's file, and what all runners share."""
