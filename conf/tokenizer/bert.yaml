name: google-bert/bert-base-uncased  # The tutorial's tokenizer. A folder or any hub id also works.
