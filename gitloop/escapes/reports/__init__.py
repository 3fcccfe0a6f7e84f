"""The ledger, summed up for a maintainer or a pull request."""
