import pytest
import torch
from support import classifier

from sentilab.config import ModelConfig
from sentilab.ensemble.ensemble import MIDDLE_LENGTH, Ensemble

CONFIG = ModelConfig(d_model=8, num_heads=2, num_layers=1)


def members(*names):
    torch.manual_seed(0)
    return {name: classifier(CONFIG, 9, 400, 3).eval() for name in names}


def test_a_members_weight_goes_from_its_first_value_to_its_second_as_texts_grow():
    one, other = (pair := members("one", "other")).values()
    ensemble = Ensemble(pair, {"one": [0.5, 0.5], "other": [3, 1]}, temperature=2)
    ids, lengths = torch.randint(9, (2, MIDDLE_LENGTH)), torch.tensor([1, MIDDLE_LENGTH])
    expected = 0.5 * one(ids, lengths) + torch.tensor([[2.993], [2]]) * other(ids, lengths)
    torch.testing.assert_close(ensemble(ids, lengths), expected / 2, atol=1e-3, rtol=0)


@pytest.mark.parametrize("names", [["one"], ["one", "other"]])
def test_an_ensembles_weights_load_into_a_member_only_if_it_is_the_sole_member(names):
    ensemble = Ensemble(members(*names), {name: [1, 1] for name in names})
    missing, _ = classifier(CONFIG, 9, 400, 3).load_state_dict(ensemble.state_dict(), strict=False)
    assert bool(missing) == (len(names) > 1)
