# @package _global_
# This sweep leads from the tutorial to recipe=transformer. Each rung is a run, which adds its
# overrides to those of the rungs above it in this file. docs/ladder.md explains the rungs.
# Add model.num_layers=0 to the command to climb the same rungs without the Transformer's blocks.
ladder:
  baseline: [recipe=nbsvm]
  rungs:
    The tutorial:
      - recipe=reference
      # These three overrides only make the tutorial validate, test and predict like other recipes.
      - data.val_size=0.1
      - trainer.test_every_epoch=false
      - steps.logit_adjustment=null
    Fewer, larger steps:
      - trainer.optimizer=adamw
      - trainer.weight_decay=0.01
      - trainer.lr=1e-3
      - trainer.warmup=0.05
      - trainer.schedule=linear
      - trainer.epochs=null
      - trainer.batch_size=null
      - trainer.token_budget=2000000
    A smaller model:
      - model.d_model=64
      - model.num_heads=4
      - model.num_layers=1
      - model.d_ff=64
      - model.dropout=0
      - model.attention_dropout=0
      - trainer.lr=3e-3
    Small embeddings:
      - model.embedding_std=0.03
      - model.positions=relative
    Windows:
      - model.window=16
    Attention pooling:
      - model.pooling=attention
    The whole review:
      - data.max_length=1024
      - data.truncation=ends
      - data.strip_breaks=true
      - data.normalise=true
    N-gram embeddings:
      - model.ngram_buckets=2097152
      - trainer.embedding_lr=0.1
      - trainer.embedding_eps=1e-3
    Pretrained vectors:
      - model.lsa_width=null
    Noisy inputs:
      - trainer.token_masking=0.1
      - trainer.adversarial=null
    Unlabeled text:
      - data.unlabeled=true
