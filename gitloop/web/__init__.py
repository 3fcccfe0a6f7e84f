"""The dashboard and its control API."""
