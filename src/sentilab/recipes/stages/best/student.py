"""This module trains a student, a second Transformer beside a gate.

The student reads a text without the linear model's evidence, so it makes other mistakes.
"""

from dataclasses import replace

import numpy as np
import torch

from sentilab.config import Config
from sentilab.data.tokens import Examples
from sentilab.model.heads import SequenceClassifier
from sentilab.recipes.recipe import Record, TokenizedData
from sentilab.recipes.stages.best import stage_settings
from sentilab.recipes.stages.budget import affordable_rows
from sentilab.recipes.stages.linear_member import LinearMember
from sentilab.recipes.stages.members import train_member
from sentilab.recipes.store import Store, Tensors
from sentilab.training.scoring import compute_logits

STUDENT_BATCH = 16
STUDENT_CROPS = 0.5  # The student gets this many random crops for each long text.


def train_student(
    student: SequenceClassifier,
    linear: LinearMember,
    data: TokenizedData,
    config: Config,
    store: Store,
) -> Record:
    """Train the student on the labels, and on the linear model's predictions for unlabeled texts.

    Learning from those predictions is knowledge distillation. The student gets no synthetic rows,
    since they would make it worse. Its weights are frozen afterwards.
    """
    spare = config.steps.student.token_budget - sum(map(len, data.train.tokens))
    unlabeled = [data.unlabeled[row] for row in affordable_rows(spare, data.unlabeled, config.seed)]

    def pseudo_labels() -> Tensors:
        margins = torch.from_numpy(compute_logits(linear.fold_models[0], unlabeled))
        return {"probabilities": (linear.weights[0] * margins).softmax(dim=1)}

    targets = np.eye(2, dtype=np.float32)[data.train.targets]
    if unlabeled:
        soft = store.prepare("soft_labels", pseudo_labels)["probabilities"].numpy()
        targets = np.concatenate([targets, soft])
    training = replace(
        stage_settings(config.trainer, config.steps.student),
        batch_size=STUDENT_BATCH,
        snippets=STUDENT_CROPS,
        crop=None,
        adversarial=0.0,
        label_smoothing=0.0,
    )
    examples = Examples(data.train.tokens + unlabeled, targets)
    done = train_member("transformer", student, examples, training, data, config, store, "student")
    student.requires_grad_(False)
    return done.record
