"""What needs no Trainer: n-gram counts, LSA, NBSVM and the bigram baseline."""
