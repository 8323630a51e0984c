"""What several processes need to train one model together."""
