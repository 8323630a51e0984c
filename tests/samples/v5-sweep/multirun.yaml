# Hydra's record, cut down to what resuming reads.
hydra:
  overrides:
    hydra:
    - hydra.sweep.dir='sweep'
    - hydra.mode=MULTIRUN
    task:
    - experiment=demo
    - data.test_size=8
    - trainer.device=cpu
    - trainer.threads=1
    - data.train_size=24
    - recipe=nbsvm
    - tokenizer.vocab_size=80
  runtime:
    cwd: .
