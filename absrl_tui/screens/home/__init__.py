"""The catalog, recent runs and previews."""
