source: imdb  # The reviews come from the folder in IMDB_PATH, or else from the Hugging Face hub.
