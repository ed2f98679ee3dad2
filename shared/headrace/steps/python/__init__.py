"""The `python` step."""
