# The reviews are synthetic, and come from a seeded generator.
source: demo
