"""This package reads and writes files as rows of cells.

Libraries do the parsing. This package chooses their settings and checks their results.
"""
