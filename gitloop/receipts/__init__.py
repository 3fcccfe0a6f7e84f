"""Receipts: what gitloop observed, as notes on the commits that they are about."""
