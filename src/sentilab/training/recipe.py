"""The steps from tokens to a trained classifier."""

import torch
from torch import nn

from sentilab.training.objectives import Classification
from sentilab.training.trainer import derive_seed
from sentilab.training.workbench import Workbench


def train_classifier(bench: Workbench) -> nn.Module:
    config = bench.config
    torch.manual_seed(derive_seed(config.seed, "weights"))
    model = bench.spec.build()
    objective = Classification(config.trainer, bench.spec.encoder)
    bench.fit("train", config.trainer, model, objective, bench.train)
    return model
