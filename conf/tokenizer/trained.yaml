# A byte-pair encoding (BPE) vocabulary is learned from the training and unlabeled text.
name: trained
min_frequency: 5  # Without this limit, a sentence that has no spaces could become one token.
mark_words: true
