"""Questions put to runs and to data."""
