"""The `transfer` step."""
