# A BPE vocabulary learned from the training and unlabeled text.
name: trained
min_frequency: 5  # or a sentence without spaces would become one token
mark_words: true
