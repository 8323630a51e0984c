"""These tests train, resume and predict on a simulated GPU, and check the simulator itself.

Every file in conf/recipe/ is a case. To cover another setting, add a line to VARIANTS.
"""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from simulated_gpu import DeviceFault, forbid_waiting_in_steps, simulated_gpu
from support import interrupt_once, result_of, same_weights

from sentilab import Predictor, outcome
from sentilab.data.demo import load_demo
from sentilab.model import fused_attention
from sentilab.recipes.stages import cascading
from sentilab.training import objectives
from sentilab.training.optimizers import Optimizers

RECIPES = sorted(file.stem for file in (Path(__file__).parents[1] / "conf/recipe").glob("*.yaml"))
SHORT = "experiment=demo data.train_size=100 data.test_size=20 trainer.epochs=2 trainer.threads=1"
NARROW = "model.d_model=16 model.d_ff=32 model.num_heads=2 data.max_length=24"
# A recipe gets NARROW unless it is listed here. A name in braces stands for that fixture's path.
NEEDS = {
    "best": f"{NARROW} steps.pretrain.token_budget=3000 steps.student.token_budget=3000",
    "encoder": "init_from={published_bert}",
    "pretrained": "init_from={published_bert}",
    "update": "init_from={tiny_run}",
}
# Each variant is a recipe with further overrides.
VARIANTS = {
    "multilabel": "fast data.path={topics_file}",
    "regression": "fast data.path={scores_file} task=regression",
    "folds": "transformer data.folds=2",
    "gate": "fast model.gate=true",
    "local attention": "reference model.reach=4 model.positions=rotary",
    "llama": "gpt model=llama trainer.optimizer=muon",
    "experts": "transformer model.ffn=moe",
    "state space": "reference model.mixer=hybrid model.num_layers=2",
    "checkpointing": "reference model.gradient_checkpointing=true model.attention=fused",
    "accumulation": "transformer trainer.batch_size=8 trainer.accumulation=2 trainer.clip_norm=1",
    "adversarial": "transformer trainer.adversarial=0.5 trainer.class_weights=true",
    "best epoch": "reference trainer.keep=best trainer.keep_epochs=true data.val_size=20",
    "bf16": "transformer trainer.precision=bf16",
    "from a language model": "finetune init_from={mlm_run}",
    "teacher": "fast teacher={tiny_run} data.unlabeled_path={texts_file}",
    "few labels": "pretrained data.train_size=20 data.unlabeled_path={texts_file}",
    "no labels": "pretrained data.path={texts_file} data.classes=[bad,good] "
    "data.train_size=null data.test_size=null",
}
MAY_WAIT = {"experts"}  # The CPU must know how many tokens go to each expert.
QUICK = {("fast", "cuda"), ("reference", "mps")}
CASES = [
    pytest.param(case, device, marks=[] if (case, device) in QUICK else [pytest.mark.slow])
    for case in [*RECIPES, *VARIANTS]
    for device in ("cuda", "mps")
]
TEXTS = load_demo(7).train.texts[:120]


def write_rows(name, label_of):
    rows = ({"text": text, "label": label_of(text)} for text in TEXTS)
    Path(name).write_text("\n".join(map(json.dumps, rows)))
    return name


@pytest.fixture
def topics_file():
    return write_rows("topics.jsonl", lambda text: [x for x in ("the", "was", "not") if x in text])


@pytest.fixture
def scores_file():
    return write_rows("scores.jsonl", lambda text: len(text) / 7)


@pytest.fixture
def texts_file():
    Path("texts.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in TEXTS))
    return "texts.jsonl"


def overrides_of(case, request):
    """Return the overrides of a recipe or a variant, with the paths of the fixtures filled in."""

    class Fixtures:
        def __getitem__(self, name):
            return request.getfixturevalue(name)

    recipe, _, more = VARIANTS.get(case, case).partition(" ")
    needs = "" if "init_from" in more else NEEDS.get(recipe, NARROW)
    return [
        word.format_map(Fixtures()) for word in f"{SHORT} recipe={recipe} {needs} {more}".split()
    ]


def answers(cli, run, device):
    """Return what a run's model says on a device, as numbers or as text."""
    task = result_of(run)["config"]["task"]
    if task in ("causal_lm", "denoising"):
        words = "generate", run, "The ___ was", "--max-tokens=3", "--device", device
        return cli("sentilab", *words).ok().out
    if task == "masked_lm":  # No command predicts with such a model.
        return None
    predictor = Predictor.load(run, device)
    assert predictor.explain("The plot was not good.", "the" if task == "multilabel" else None)
    if not predictor.spec.config.is_linear:
        assert len(predictor.embed(TEXTS[:2])) == 2
        assert predictor.attention(TEXTS[0])
    return predictor.logits(predictor.spec.tokenizer.encode(TEXTS[:9]))


@pytest.mark.parametrize("case, device", CASES)
def test_a_run_trains_resumes_and_predicts(cli, monkeypatch, request, case, device):
    words = "train", *overrides_of(case, request), f"trainer.device={device}"
    # A cascade would otherwise drop its encoder, since a random one adds nothing.
    monkeypatch.setattr(cascading, "NEGLIGIBLE_LOSS", -math.inf)
    monkeypatch.setattr(cascading, "MAX_LOG_ODDS", 0.3)
    if device == "cuda" and case not in MAY_WAIT:
        forbid_waiting_in_steps(monkeypatch)
    with simulated_gpu(device) as gpu:
        cli(*words, "hydra.run.dir=run").ok()
        assert result_of("run")["device"] == device
        if "train" not in result_of("run")["history"]:
            interrupt_once(monkeypatch, outcome, "save", call=1)  # Such a model takes no steps.
        else:
            interrupt_once(monkeypatch, Optimizers, "step", call=2)
        assert cli(*words, "hydra.run.dir=broken").code == 130
        cli("train", "resume=broken").ok()
        assert same_weights("run", "broken")
        on_device = answers(cli, "run", device)
    assert gpu.calls > 0
    assert on_device == pytest.approx(answers(cli, "run", "cpu"), abs=1e-3)


# Each of these mistakes is harmless on a CPU. It is planted where the loss moves its batch.
FAULTS = {
    "forgetting to move": ("cuda", lambda tensor, device: tensor, "on the GPU and on the CPU"),
    "a blocking copy": ("cuda", lambda tensor, device: tensor.to(device), "makes the CPU wait"),
    "NumPy": ("mps", lambda tensor, device: torch.tensor(tensor.to(device).numpy()), "NumPy"),
    "float64": ("mps", lambda tensor, device: tensor.double().to(device).long(), "no float64"),
}


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_training_passes_on_the_cpu_and_is_caught(cli, monkeypatch, request, fault):
    device, faulty, message = FAULTS[fault]
    monkeypatch.setattr(objectives, "to_device", faulty)
    words = "train", *overrides_of("reference", request)
    cli(*words, "trainer.device=cpu").ok()
    with simulated_gpu(device):
        if device == "cuda":
            forbid_waiting_in_steps(monkeypatch)
        failed = cli(*words, f"trainer.device={device}")
    assert failed.code == 1
    assert message in failed.err.partition("DeviceFault: ")[2]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x[:2] + torch.ones(2),
        lambda x: torch.stack([x.sum(), torch.tensor(1.0)]),
        lambda x: torch.zeros(()).add_(x.sum()),
        lambda x: torch.ones(3)[x.long()],
        lambda x: torch.nn.Linear(3, 1)(x),
        lambda x: x.bernoulli(generator=torch.Generator()),
        np.asarray,
    ],
)
def test_the_simulator_refuses_what_a_gpu_refuses(mistake):
    mistake(torch.ones(3))
    with simulated_gpu("cuda"), pytest.raises(DeviceFault):
        mistake(torch.ones(3, device="cuda"))


def test_the_simulator_counts_waits_and_follows_autocast():
    with simulated_gpu("cuda") as gpu:
        x = torch.ones(2, 2).pin_memory().to("cuda", non_blocking=True) * torch.tensor(2.0)
        with torch.autocast("cuda", torch.bfloat16):
            assert ((x @ x).dtype, (x @ x).softmax(0).dtype) == (torch.bfloat16, torch.float32)
        assert (x[0].is_cuda, gpu.waits) == (True, 0)
        assert (x.sum().item(), len(x[x > 0]), x.cpu().is_cpu, gpu.waits) == (8, 4, True, 3)
    assert x.is_cpu


@pytest.mark.parametrize("host_allows", [True, False])
def test_attention_avoids_cudnn_and_leaves_the_hosts_choice(monkeypatch, request, host_allows):
    cuda, seen = torch.backends.cuda, []

    def failing(*_):
        seen.append(cuda.cudnn_sdp_enabled())
        raise torch.OutOfMemoryError

    monkeypatch.setattr(fused_attention, "scaled_dot_product_attention", failing)
    request.addfinalizer(lambda: cuda.enable_cudnn_sdp(True))
    cuda.enable_cudnn_sdp(host_allows)
    with simulated_gpu("cuda"), pytest.raises(torch.OutOfMemoryError):
        fused_attention.fused_attend(*torch.ones(3, 1, 1, 2, 8, device="cuda"), None)
    assert (seen, cuda.cudnn_sdp_enabled()) == ([False], host_allows)
