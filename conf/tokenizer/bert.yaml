# This is the tutorial's tokenizer.
name: google-bert/bert-base-uncased  # A folder or any other hub id also works.
