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
    "text": "utils.text",
    "training.bigram": "linear.bigram",
    "training.budget": "recipes.budget",
    "training.language_objectives": "tasks._language",
    "training.language_recipe": "recipes.language_model",
    "training.linear_models": "linear.regression",
    "training.linear_teacher": "recipes.linear_teacher",
    "training.ngram_table": "linear.ngram_table",
    "training.parent": "recipes.parent",
    "training.pretraining": "recipes.pretraining",
    "training.recipe": "recipes.distillation",
    "training.topics": "linear.lsa",
    "training.warm_start": "recipes.warm_start",
    "training.workbench": "recipes.context",
    "workers": "launch.workers",
}

# Names that have moved or changed, by the module that offered them.
NAMES = {
    "cli.console": {"printable": "utils.text:printable"},
    "config": {
        "MAX_LENGTH": "config.schema:MAX_LENGTH",
        "one_of": "config.schema:one_of",
        "number": "config.schema:number",
        "TopicsConfig": "config.schema:LsaConfig",
    },
    "data.tokens": {"TextEncoder": "data.tokens:TextTokenizer"},
    "data.vocabulary": {"build_encoder": "data.vocabulary:build_tokenizer"},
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
    "model.attention": {"SelfAttention": "model.fast.stack:PackedAttention"},
    "model.block": {"Block": "_compat.block:Block"},
    "model.classifier": {
        "MAX_POOLING_SCORE": "model.pooling:MAX_POOLING_SCORE",
        "Classifier": "model.fast.heads:PackedClassifier",
    },
    "model.encoder": {"Encoder": "model.fast.stack:PackedTransformer"},
    "model.language_model": {"LanguageModel": "model.fast.heads:PackedLM"},
    "training.augment": {
        "SNIPPET_TOKENS": "training.augment:CROP_TOKENS",
        "SNIPPET_SOURCE_TOKENS": "training.augment:CROP_SOURCE_TOKENS",
        "add_snippets": "training.augment:add_random_crops",
    },
    "training.language_objectives": {"NOT_ASKED": "tasks._language:IGNORE_INDEX"},
    "training.linear_models": {
        "TOPIC_C": "linear.regression:LSA_C",
        "fit_topic_model": "linear.regression:fit_lsa_regression",
    },
    "training.linear_teacher": {"TOPIC_SHARE": "recipes.linear_teacher:LSA_SHARE"},
    "training.objectives": {"SNIPPET_WEIGHT": "training.objectives:CROP_WEIGHT"},
    "training.pretraining": {"MaskedTokenModel": "model.fast.heads:MaskedTokenModel"},
    "training.topics": {"topic_vectors": "linear.lsa:lsa_vectors"},
    "training.trainer": {"Figures": "training.trainer:Metrics"},
    "workers": {"MEETING": "launch.workers:RENDEZVOUS", "joined": "launch.workers:process_group"},
}

# Renamed attributes and methods, by today's module and class.
MEMBERS = {
    "analysis.evaluation": {"Scored": {"figures": "metrics"}},
    "data.tokens": {"TextTokenizer": {"tokenizer": "backend", "fit": "truncate_and_pad"}},
    "recipes.parent": {"Parent": {"encoder": "tokenizer", "hand_down": "load_pretrained_weights"}},
    "recipes.pretraining": {"MaskedTokens": {"encoder": "tokenizer", "appeal": "masking_weights"}},
    "runs.saved_model": {"ModelSpec": {"encoder": "tokenizer"}},
    "tasks._language": {
        "TokenObjective": {"questions": "with_targets"},
        "NextToken": {"questions": "with_targets"},
        "HiddenToken": {"questions": "with_targets"},
    },
    "training.objectives": {"Classification": {"encoder": "tokenizer"}},
}

# Renamed parameters, by today's module and function.
KEYWORDS = {
    "cli.commands.evaluate": {"as_tables": {"figures": "scores"}},
    "data.token_cache": {"cached_tokens": {"encoder": "tokenizer"}},
    "data.tokens": {"TextTokenizer.__init__": {"tokenizer": "backend"}},
    "data.vocabulary": {
        "unknown_share": {"encoder": "tokenizer"},
        "warn_if_unknown": {"encoder": "tokenizer"},
    },
    "launch.workers": {"process_group": {"meeting": "rendezvous"}},
    "recipes.pretraining": {
        "MaskedTokens.for_text": {"encoder": "tokenizer"},
        "MaskedTokens.__init__": {"encoder": "tokenizer", "appeal": "masking_weights"},
    },
    "recipes.warm_start": {"start_from_polarity": {"leaning": "coefficients"}},
    "runs.saved_model": {"ModelSpec.__init__": {"encoder": "tokenizer"}},
    "training.augment": {
        "word_places": {"encoder": "tokenizer"},
        "mask_tokens": {"encoder": "tokenizer"},
        "add_random_crops": {"encoder": "tokenizer"},
    },
    "training.board": {"log_hparams": {"figures": "scores"}},
    "training.monitor": {"Monitor.report_epoch": {"figures": "scores"}},
    "training.objectives": {"Classification.__init__": {"encoder": "tokenizer"}},
}

# Modules whose classes also take the arguments that they took: what to call with the module.
ADAPTED: dict[str, str] = {
    "model.embedding": "_compat.model:layers_take_layouts",
    "model.fast.heads": "_compat.model:classifier_has_importance",
}
