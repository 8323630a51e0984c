"""Where each released name is now. An address is `module` or `module:name`, within sentilab."""

# Modules that have moved. A name that NAMES does not list is looked for in the new one.
MODULES = {
    "cli.cluster": "launch.cluster",
    "cli.compare": "cli.commands.compare",
    "cli.evaluate": "cli.commands.evaluate",
    "cli.export": "cli.commands.export",
    "cli.generate": "cli.commands.generate",
    "cli.inspect": "cli.commands.inspect",
    "cli.jobs": "launch.compose",
    "cli.overrides": "launch.overrides",
    "cli.probe": "cli.commands.probe",
    "cli.ranks": "launch.ranks",
    "cli.report": "cli.commands.report",
    "cli.summary": "analysis.summary",
    "conflicts": "config.checks",
    "devices": "utils.devices",
    "distributed": "parallel.collectives",
    "extras": "utils.extras",
    "files": "utils.files",
    "model.cache": "model.fast.cache",
    "model.encoder": "model.transformer",
    "model.head_loss": "model.fast.head_loss",
    "model.layout": "model.fast.layout",
    "model.packed": "model.fast.packed",
    "progress": "utils.progress",
    "runs.inheritance": "config.inheritance",
    "text": "utils.text",
    "training.bigram": "linear.bigram",
    "training.budget": "recipes.steps.budget",
    "training.language_objectives": "tasks._language",
    "training.language_recipe": "recipes.language_model",
    "training.linear_models": "linear.regression",
    "training.linear_teacher": "recipes.steps.linear_teacher",
    "training.ngram_table": "linear.ngram_table",
    "training.parent": "recipes.steps.parent",
    "training.pretraining": "recipes.steps.pretraining",
    "training.recipe": "recipes.distillation",
    "training.topics": "linear.lsa",
    "training.warm_start": "recipes.steps.warm_start",
    "training.workbench": "recipes.steps.context",
    "workers": "launch.workers",
}

# Names that have moved or changed, by the module that offered them.
NAMES = {
    "analysis.comparison": {
        "SIGNIFICANCE": "analysis.verdicts:SIGNIFICANCE",
        "NO_VALIDATION": "runs.ranking:NO_VALIDATION",
    },
    "analysis.report": {"CURVE_POINTS": "analysis.learning_curves:CURVE_POINTS"},
    "cli.compare": {"leaderboard": "analysis.summary:leaderboard"},
    "cli.console": {"Notices": "utils.progress:Notices", "printable": "utils.text:printable"},
    "cli.launch": {
        "launch": "_compat.commands:launch",
        "hydra_job": "_compat.commands:hydra_job",
        "run_job": "cli.train:run_job",
    },
    "cli.overrides": dict.fromkeys(["PATH_KEYS", "TEXT_KEYS"], "config.schema:VERBATIM_KEYS"),
    "cli.predict": {"LINES_AT_A_TIME": "cli.stdin:LINES_AT_A_TIME"},
    "cli.summary": {"EXAMPLE": "tasks.classification:EXAMPLE"},
    "cli.tables": {"aligned": "utils.text:aligned"},
    "cli.train": {
        "start": "_compat.commands:start",
        "start_run": "_compat.commands:start_run",
        "start_sweep": "_compat.commands:start_sweep",
        "is_finished": "launch.start:is_finished",
        "claim_folder": "_compat.commands:claim_folder",
        "resume": "_compat.commands:resume",
        "is_one_of_several": "launch.start:is_one_of_several",
    },
    "config": {
        "MAX_LENGTH": "config.schema:MAX_LENGTH",
        "one_of": "config.schema:one_of",
        "number": "config.schema:number",
        "TopicsConfig": "config.schema:LsaConfig",
    },
    "data.batches": {
        "SCORING_TOKENS": "data.tokens:SCORING_TOKENS",
        "batches_by_length": "data.tokens:batches_by_length",
    },
    "data.named_splits": {
        "short_name": "data.paths:short_name",
        "split_files": "data.layout:split_files",
    },
    "data.tokens": {"TextEncoder": "data.tokens:TextTokenizer"},
    "data.vocabulary": {"build_encoder": "_compat.settings:build_encoder"},
    "devices": {"keep_freed_memory": "cli.console:keep_freed_memory"},
    "distributed": {
        "is_joined": "parallel.collectives:is_initialized",
        "size": "parallel.collectives:world_size",
        "own_share": "parallel.collectives:shard",
        "own_randomness": "parallel.collectives:seed_by_rank",
        "summed": "parallel.collectives:all_reduce",
        "from_leader": "parallel.collectives:broadcast",
        "from_everyone": "parallel.collectives:all_gather",
        "concatenated": "parallel.collectives:all_gather_rows",
    },
    "experiment": {
        "run_experiment": "launch.jobs:run_experiment",
        "train_and_test": "_compat.workbench:train_and_test",
        "check_ready": "launch.preflight:check_ready",
    },
    "model.attention": {"SelfAttention": "model.fast.stack:PackedAttention"},
    "model.block": {"Block": "_compat.block:Block"},
    "model.classifier": {
        "MAX_POOLING_SCORE": "model.pooling:MAX_POOLING_SCORE",
        "Classifier": "model.fast.heads:PackedClassifier",
    },
    "model.encoder": {"Encoder": "model.fast.stack:PackedTransformer"},
    "model.language_model": {"LanguageModel": "model.fast.heads:PackedLM"},
    "runs.inheritance": {"inherit": "_compat.settings:inherit"},
    "scorecard": {
        "BROKEN": "tasks:BROKEN",
        "HPARAM_FIGURES": "experiment:HPARAM_METRICS",
        "score_classifier": "_compat.workbench:score_classifier",
        "score_language_model": "_compat.workbench:score_language_model",
        "show_in_tensorboard": "_compat.workbench:show_in_tensorboard",
    },
    "training.augment": {
        "SNIPPET_TOKENS": "training.augment:CROP_TOKENS",
        "SNIPPET_SOURCE_TOKENS": "training.augment:CROP_SOURCE_TOKENS",
        "add_snippets": "training.augment:add_random_crops",
    },
    "training.language_objectives": {
        "NOT_ASKED": "tasks._language:IGNORE_INDEX",
        "NextToken": "tasks.causal_lm:NextToken",
        "HiddenToken": "tasks.masked_lm:HiddenToken",
    },
    "training.language_recipe": {
        "TrainedLanguageModel": "_compat.workbench:TrainedLanguageModel",
        "train_language_model": "_compat.workbench:train_language_model",
    },
    "training.linear_models": {
        "TOPIC_C": "linear.regression:LSA_C",
        "fit_topic_model": "linear.regression:fit_lsa_regression",
    },
    "training.linear_teacher": {"TOPIC_SHARE": "recipes.steps.linear_teacher:LSA_SHARE"},
    "training.objectives": {
        "SNIPPET_WEIGHT": "training.cross_entropy:CROP_WEIGHT",
        "Classification": "training.cross_entropy:Classification",
    },
    "training.pretraining": {"MaskedTokenModel": "model.fast.heads:MaskedTokenModel"},
    "training.recipe": {"train_classifier": "_compat.workbench:train_classifier"},
    "training.topics": {"topic_vectors": "linear.lsa:lsa_vectors"},
    "training.trainer": {
        "Figures": "training.state:Metrics",
        "derive_seed": "training.state:derive_seed",
        "Progress": "training.state:TrainState",
    },
    "training.workbench": {"Workbench": "_compat.workbench:Workbench"},
    "workers": {"MEETING": "launch.workers:RENDEZVOUS", "joined": "launch.workers:process_group"},
}

# Renamed attributes and methods, by today's module and class.
MEMBERS = {
    "analysis.evaluation": {"Scored": {"figures": "metrics"}},
    "data.tokens": {"TextTokenizer": {"tokenizer": "backend", "fit": "truncate_and_pad"}},
    "recipes.steps.parent": {
        "Parent": {"encoder": "tokenizer", "hand_down": "load_pretrained_weights"}
    },
    "recipes.steps.pretraining": {
        "MaskedTokens": {"encoder": "tokenizer", "appeal": "masking_weights"}
    },
    "runs.spec": {"ModelSpec": {"encoder": "tokenizer"}},
    "tasks._language": {"TokenObjective": {"questions": "with_targets"}},
    "tasks.causal_lm": {"NextToken": {"questions": "with_targets"}},
    "tasks.masked_lm": {"HiddenToken": {"questions": "with_targets"}},
    "training.cross_entropy": {"Classification": {"encoder": "tokenizer"}},
    "training.monitor": {"Monitor": {"position": "global_step"}},
    "training.state": {"TrainState": {"position": "global_step"}},
    "training.trainer": {"Trainer": {"progress": "state"}},
}

# Renamed parameters, by today's module and function.
KEYWORDS = {
    "cli.commands.evaluate": {"as_tables": {"figures": "scores"}},
    "data.paths": {"short_name": {"name": "paths"}},
    "data.token_cache": {"cached_tokens": {"encoder": "tokenizer"}},
    "data.tokens": {"TextTokenizer.__init__": {"tokenizer": "backend"}},
    "data.vocabulary": {
        "unknown_share": {"encoder": "tokenizer"},
        "warn_if_unknown": {"encoder": "tokenizer"},
    },
    "launch.workers": {"process_group": {"meeting": "rendezvous"}},
    "recipes.steps.linear_teacher": {"prepare_linear_teacher": {"bench": "context"}},
    "recipes.steps.pretraining": {
        "MaskedTokens.for_text": {"encoder": "tokenizer"},
        "MaskedTokens.__init__": {"encoder": "tokenizer", "appeal": "masking_weights"},
    },
    "recipes.steps.warm_start": {"start_from_polarity": {"leaning": "coefficients"}},
    "runs.spec": {"ModelSpec.__init__": {"encoder": "tokenizer"}},
    "training.augment": {
        "word_places": {"encoder": "tokenizer"},
        "mask_tokens": {"encoder": "tokenizer"},
        "add_random_crops": {"encoder": "tokenizer"},
    },
    "training.board": {
        "Board.add_all": {"position": "global_step"},
        "log_hparams": {"figures": "scores"},
    },
    "training.cross_entropy": {"Classification.__init__": {"encoder": "tokenizer"}},
    "training.monitor": {"Monitor.report_epoch": {"figures": "scores"}},
    "training.optimizers": {"schedule_factor": {"position": "global_step"}},
    "training.state": {
        "derive_seed": {"position": "global_step"},
        "TrainState.__init__": {"position": "global_step"},
    },
}

# Modules whose classes also take the arguments that they took: what to call with the module.
ADAPTED: dict[str, str] = {
    "data.tables.columns": "_compat.tables:columns_choose_one",
    "data.tables.writers": "_compat.tables:writer_refuses_inputs",
    "model.embedding": "_compat.model:layers_take_layouts",
    "model.fast.heads": "_compat.model:classifier_has_importance",
    "recipes.steps.parent": "_compat.training:parent_takes_splits",
    "training.trainer": "_compat.training:trainer_takes_a_checkpoint",
}
