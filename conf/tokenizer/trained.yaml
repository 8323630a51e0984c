# A BPE vocabulary learned from the training and unlabeled text.
name: trained
