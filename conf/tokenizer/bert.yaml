# bert-base-uncased, the default in config.py. For another, set tokenizer.name.
{}
