"""The GPT-2 example with the published weights, which this downloads, against the same model in NumPy."""

import re
from pathlib import Path

import marlin
import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from safetensors.numpy import load_file
from scipy.special import softmax

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def weights():
    try:
        return hf_hub_download("distilbert/distilgpt2", "model.safetensors")
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        pytest.skip(f"the Hub does not give the model: {error}")


@pytest.fixture(scope="module")
def model(weights):
    return marlin.compile_file(ROOT / "examples/gpt2.marlin", inputs={"weights": weights, "count": 0})


@pytest.fixture(scope="module")
def reference(weights):
    """The logits after each token, in f64 and without a cache."""
    w = {name.removeprefix("transformer."): array.astype(float) for name, array in load_file(weights).items()}

    def normal(x, name):
        scaled = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return scaled * w[f"{name}.weight"] + w[f"{name}.bias"]

    def linear(x, name):
        return x @ w[f"{name}.weight"] + w[f"{name}.bias"]

    def logits(tokens):
        n = len(tokens)
        x = w["wte.weight"][tokens] + w["wpe.weight"][:n]
        for layer in (f"h.{i}" for i in range(6)):
            qkv = linear(normal(x, f"{layer}.ln_1"), f"{layer}.attn.c_attn")
            q, k, v = qkv.reshape(n, 3, 12, 64).transpose(1, 2, 0, 3)
            mixed = softmax(np.where(np.tri(n), q @ k.transpose(0, 2, 1) / 8, -np.inf), axis=2) @ v
            x = x + linear(np.hstack(mixed), f"{layer}.attn.c_proj")
            h = linear(normal(x, f"{layer}.ln_2"), f"{layer}.mlp.c_fc")
            x = x + linear(h / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (h + 0.044715 * h**3))), f"{layer}.mlp.c_proj")
        return normal(x, "ln_f") @ w["wte.weight"].T

    return logits


@pytest.mark.parametrize("length", [1, 7, 150])
def test_the_logits_agree(model, reference, length):
    tokens = np.random.default_rng(length).integers(0, 50257, length)
    np.testing.assert_allclose(model.logits(tokens), reference(tokens)[-1], rtol=0, atol=1e-3)


def test_the_cache_gives_the_tokens_that_the_whole_sequence_does(model, reference):
    tokens = model.generate(np.array([464, 5417, 373]), 25).astype(int)
    assert list(tokens[3:]) == list(reference(tokens).argmax(1)[2:-1])


def test_the_manual_makes_text_of_text(weights, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    (code,) = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/networks.md").read_text(), re.DOTALL | re.MULTILINE)
    exec(code, {})  # noqa: S102
    assert capsys.readouterr().out.strip() == re.findall("# (.*)", code)[-1]
