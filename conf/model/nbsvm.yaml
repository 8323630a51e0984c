kind: nbsvm
