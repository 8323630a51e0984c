import re
from importlib.resources import files

import pytest
from omegaconf import OmegaConf
from support import result_of

from sentilab.config import Config, flatten
from sentilab.launch.compose import CONF, config_for, group_options
from sentilab.launch.request import GROUPS


def keys_set_by(group):
    keys = set()
    for option in group_options(group):
        overlay = OmegaConf.to_container(OmegaConf.load(files(CONF) / group / f"{option}.yaml"))
        keys |= {
            key for entry in overlay.pop("defaults") if isinstance(entry, dict) for key in entry
        }
        sections = (name for name in overlay if isinstance(overlay[name], dict))
        keys |= {f"{section}.{key}" for section in sections for key in overlay[section]}
    return keys


def test_experiments_and_recipes_set_different_keys():
    experiment, recipe = keys_set_by("experiment"), keys_set_by("recipe")
    assert "data.train_size" in experiment
    assert "data.val_size" in recipe
    # Both always choose the tokenizer `trained`.
    assert experiment & recipe == {"override /tokenizer"}
    for chosen in ("experiment=demo", "recipe=gpt", "recipe=mlm"):
        assert config_for(chosen).tokenizer.name == "trained"
    assert not any(key.startswith("model.") for key in recipe)


def test_experiments_choose_default_recipes_and_overrides_take_precedence():
    assert config_for("experiment=full").model == config_for("recipe=reference").model
    assert config_for() == config_for("experiment=full", "recipe=fast")
    assert config_for("experiment=demo").model == config_for().model
    assert config_for("recipe=fast", "model=reference").model.d_model == 128
    assert config_for("experiment=demo", "tokenizer=bert").tokenizer == config_for().tokenizer
    assert config_for("recipe=gpt", "tokenizer=bert").tokenizer.name == config_for().tokenizer.name
    assert config_for("experiment=full", "model.d_model=32").model.ffn_width == 128


@pytest.mark.parametrize("recipe", group_options("recipe"))
# The experiment `sampled` is `full` with fewer rows.
@pytest.mark.parametrize("experiment", ["demo", "full"])
def test_every_experiment_runs_with_every_recipe(
    cli, small_imdb, monkeypatch, published_bert, experiment, recipe
):
    monkeypatch.setenv("IMDB_PATH", str(small_imdb))
    is_published = recipe in ("pretrained", "encoder")
    start = f"init_from={published_bert}" if is_published else "tokenizer=trained"
    small = [start, "data.train_size=40", "data.test_size=9", "trainer.epochs=1"]
    if recipe == "best":
        small += ["steps.pretrain.token_budget=1", "model.gate=true"]
    cli("train", f"experiment={experiment}", f"recipe={recipe}", *small, "hydra.run.dir=run").ok()
    result = result_of("run")
    assert result["n_train"] + result["n_val"] == 40
    language_model = recipe in ("mlm", "gpt", "denoise")
    has_linear_member = recipe in ("fast", "update", "linear", "best", "pretrained")
    reads_unlabeled = language_model or has_linear_member
    assert result["n_unlabeled"] == (80 if reads_unlabeled and experiment != "demo" else 0)
    if language_model:
        assert result["test_loss"] > 0
    else:
        assert cli("predict", "--checkpoint", "run", "--json", "great").json_lines()[0]["label"]


def test_the_tutorials_files_spell_out_the_defaults_with_a_comment_on_each():
    defaults, spelled = flatten(Config()), {}
    for name in ("model/reference", "trainer/reference", "tokenizer/bert", "recipe/reference"):
        text = (files(CONF) / f"{name}.yaml").read_text("utf-8")
        assert all("#" in line for line in re.findall(r"(?m)^ *\w+: \S.*", text)), name
        values, group = OmegaConf.to_container(OmegaConf.create(text)), name.split("/")[0]
        group, values = ("data", values["data"]) if group == "recipe" else (group, values)
        spelled |= {f"{group}.{key}": value for key, value in values.items()}
    assert spelled.pop("trainer.test_every_epoch")  # Only the tutorial draws a test curve.
    assert spelled == {key: defaults[key] for key in spelled}
    wanted = (
        "model.d_model model.dropout trainer.epochs trainer.batch_size trainer.lr trainer.device"
    )
    assert set(wanted.split()) <= spelled.keys()


def test_the_readme_in_conf_explains_every_group():
    page = (files(CONF) / "README.md").read_text("utf-8")
    assert set(re.findall(r"(?m)^\| `(\w+)` \|", page)) == set(GROUPS)
