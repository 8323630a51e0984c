"""This is the tutorial's recipe, which `train experiment=sampled` and `experiment=full` run."""

import torch
from torch.utils.data import DataLoader

from sentilab.config import Config
from sentilab.data.batches import ShuffledBatchSampler, TextDataset, collate
from sentilab.data.corpus import TrainingData
from sentilab.data.tokenizing import tokenize_splits
from sentilab.data.vocabulary import build_tokenizer
from sentilab.model import SequenceClassifier, Transformer
from sentilab.training.callbacks import Checkpointing, EarlyStopping, Monitoring
from sentilab.training.objectives import classification_loss
from sentilab.training.run_files import RunFiles, TrainedClassifier
from sentilab.training.scoring import Validation
from sentilab.training.state import derive_seed
from sentilab.training.trainer import Trainer


def reference(data: TrainingData, config: Config, run: RunFiles) -> TrainedClassifier:
    """Train the tutorial's encoder classifier from scratch."""
    # 1. The tokenizer, bert-base-uncased, turns each text into token ids.
    tokenizer = build_tokenizer(config, data.train.texts)
    train_examples, val_examples = tokenize_splits(tokenizer, data)

    # 2. The DataLoader shuffles the texts anew in each epoch, and pads them into batches.
    dataset = TextDataset(train_examples)
    order_seed = derive_seed(config.seed, "train")
    sampler = ShuffledBatchSampler(len(dataset), config.trainer.rows_per_step, order_seed)
    loader = DataLoader(dataset, batch_sampler=sampler, collate_fn=collate)

    # 3. The model is a Transformer encoder with random weights, under a classification head.
    torch.manual_seed(derive_seed(config.seed, "weights"))
    encoder = Transformer(config.model, tokenizer.vocab_size, tokenizer.max_length)
    model = SequenceClassifier(encoder, len(data.labels))

    # 4. Callbacks save checkpoints, and log the loss and the accuracy to TensorBoard.
    callbacks = [
        EarlyStopping(),  # It needs validation rows, and the tutorial holds none out.
        Checkpointing(run.checkpoint, run.checkpoint_format(tokenizer)),
        Monitoring(tensorboard=run.tensorboard),
        *run.extra_callbacks(tokenizer),
    ]

    # 5. The Trainer minimises the cross-entropy, with one step of Adam for each batch.
    trainer = Trainer(config.trainer, seed=config.seed, callbacks=callbacks)
    history = trainer.fit(model, classification_loss, loader, evaluate=Validation(val_examples))
    return TrainedClassifier(model, tokenizer, history)
