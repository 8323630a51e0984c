"""Files as rows of cells. Libraries do the parsing; this package checks what they make of it."""
