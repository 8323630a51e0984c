"""This package analyses runs and data sets: it evaluates, compares, audits and reports."""
