defaults:
  - bert

auto: true  # If BERT's vocabulary does not suit a user's text, one is learned. IMDB keeps BERT's.
