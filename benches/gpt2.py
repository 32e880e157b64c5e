"""Tokens a second of `examples/gpt2.marlin` and of Transformers on PyTorch, with distilgpt2 and greedy choice.

Run it once with a Python that has `marlin`, and once with one that has `torch` and `transformers`: `python benches/gpt2.py marlin`.
"""

import argparse
import time
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

MODEL = "distilbert/distilgpt2"
Generate = Callable[[list[int], int], list[int]]


def with_marlin() -> Generate:
    import marlin

    inputs = {"weights": hf_hub_download(MODEL, "model.safetensors"), "count": 0}
    model = marlin.compile_file(Path(__file__).parents[1] / "examples/gpt2.marlin", inputs=inputs)
    return lambda prompt, count: [int(token) for token in model.generate(np.array(prompt), count)]


def with_torch() -> Generate:
    """A bare loop over the model and its cache, without the overhead of `generate`."""
    import torch
    from transformers import GPT2LMHeadModel

    model = GPT2LMHeadModel.from_pretrained(MODEL).eval()

    def generate(prompt: list[int], count: int) -> list[int]:
        tokens, new, cache = list(prompt), prompt, None
        with torch.inference_mode():
            for _ in range(count):
                result = model(torch.tensor([new]), past_key_values=cache, use_cache=True, logits_to_keep=1)
                new, cache = [int(result.logits[0, -1].argmax())], result.past_key_values
                tokens += new
        return tokens

    return generate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("contestant", choices=["marlin", "torch"])
    generate = with_marlin() if parser.parse_args().contestant == "marlin" else with_torch()
    for length, count in [(16, 128), (512, 128)]:
        prompt, times = np.random.default_rng(1).integers(0, 50257, length).tolist(), []
        for _ in range(3):
            start = time.perf_counter()
            tokens = generate(prompt, count)
            times.append(time.perf_counter() - start)
        check = zlib.crc32(str(tokens).encode())
        print(f"{count} tokens after {length}: {count / min(times):.1f} a second, check {check}")


if __name__ == "__main__":
    main()
