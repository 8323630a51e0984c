"""These tests cover the subword vectors that tokens share during training."""

import numpy as np
import torch
from support import classifier

from sentilab.config import ModelConfig
from sentilab.ensemble.subwords import share_subwords

SPELLINGS = ["", " playing", " played", " player", " zebra", " sing"]


def test_an_unseen_token_learns_from_its_relatives_and_folding_changes_no_answer():
    torch.manual_seed(0)
    model = classifier(ModelConfig(d_model=8, num_heads=2), len(SPELLINGS), 4, 2)
    names, before = set(model.state_dict()), model.encoder.embedding.tokens.weight.clone()
    ids = torch.arange(len(SPELLINGS)).unsqueeze(1)
    with share_subwords(model, SPELLINGS, np.array([1, 1, 1, 0, 0, 1], bool)):
        model.eval()(ids[1:3]).sum().backward()
        torch.optim.SGD(model.parameters(), lr=0.1).step()
        during = model(ids)
    torch.testing.assert_close(model(ids), during)
    assert set(model.state_dict()) == names
    has_moved = (model.encoder.embedding.tokens.weight != before).any(dim=1)
    assert has_moved.tolist() == [False, True, True, True, False, True]
