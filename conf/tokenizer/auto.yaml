# bert-base-uncased where it suits the text, as on IMDB. Otherwise one is learned.
auto: true
