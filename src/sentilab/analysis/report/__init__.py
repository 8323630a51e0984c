"""This package writes the HTML report. Start at `pages`, which picks a template and fills it."""
