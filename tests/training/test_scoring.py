import numpy as np
import pytest
import torch
from support import classifier

from sentilab.config import ModelConfig
from sentilab.training.scoring import compute_logits


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError("CUDA"), RuntimeError("MPS backend out of memory (MPS all")]
)
def test_a_batch_that_exceeds_the_memory_is_halved_until_it_fits(error):
    model = classifier(ModelConfig(d_model=8, num_heads=2), 50, 40, classes=3)
    generator = np.random.default_rng(0)
    rows = [generator.integers(50, size=length) for length in generator.integers(1, 40, size=37)]

    def within(tokens, error=error):
        def forward(ids, lengths):
            if ids.numel() > tokens:
                raise error
            return model(ids, lengths)

        return compute_logits(model, rows, forward=forward)

    np.testing.assert_allclose(within(100), compute_logits(model, rows), atol=1e-5)
    with pytest.raises(type(error)):  # Not even one text fits.
        within(10)
    with pytest.raises(RuntimeError, match="Another fault"):
        within(100, RuntimeError("Another fault"))
