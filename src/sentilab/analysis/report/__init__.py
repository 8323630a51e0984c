"""The HTML report: `pages` chooses one and fills its template."""
