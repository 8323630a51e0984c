# README.md explains each group. A later entry in this list overrides an earlier one.
# src/sentilab/config/schema.py holds every key with its default.
defaults:
  - schema
  - _self_
  - data: imdb
  - tokenizer: auto
  - model: reference
  - trainer: reference
  - search: none
  - logger: null
  - recipe: fast
  - experiment: null
  - sweep: null
  - cluster: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

hydra:
  job:
    name: train
    chdir: false
  # If a dir is left empty, the run or the sweep gets a new folder under outputs/.
  run:
    dir: ""
  sweep:
    dir: ""
