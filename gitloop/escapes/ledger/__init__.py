"""The ledger's records: their formats, where they are stored, and the commits that they name."""
