"""Questions put to finished runs. Nothing here trains."""
