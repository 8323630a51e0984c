# Synthetic reviews from a seeded generator.
source: demo
