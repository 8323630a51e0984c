"""Sources -> splits -> tokens -> batches."""
