# bert-base-uncased, the default in schema.py. For another, set tokenizer.name.
{}
