defaults:
  - pretrained

kind: cascade
context: 256
