source: imdb
