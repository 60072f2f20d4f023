#!/usr/bin/env python3
# mypy: disable-error-code="import-not-found"
"""Compares the gpt example with Hugging Face's transformers, on a published model with dropout off.

The error of the loss, and of each parameter's gradient, is max |ours - theirs| / max |theirs| over that tensor, where
ours is float32 and theirs is float64. The query, key and value parts of c_attn count as three tensors each. The key
bias shifts all of a query's scores alike, so its true gradient is zero: its error is relative to the query bias's.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

TOLERANCE = 1e-4
CONTEXT = 64
BATCH = 3
TEXT = """The ferry left the harbour at six, an hour before the fog lifted. Most of the passengers were farmers on their
way to the market, and they stood by the rail with their collars turned up, saying little. A boy in a red cap counted
the gulls until he lost his place and had to begin again.

"Will we be there by nine?" asked a woman with a basket of eggs.

"If the tide allows," said the captain, who had crossed the strait 11,000 times and still would not promise anything.

By half past seven the sun was out. The island lay behind them, low and green, and ahead they could see the cranes, the
church tower and the long grey roof of the railway station. Somebody opened a flask of coffee; somebody else began to
argue about the price of wool. The engine knocked twice, as it always did at the second buoy, and went on as before.
They tied up at 8:52, and within ten minutes the deck was empty, but for the red cap, which lay under a bench.
"""


def mean_loss(model: Any, rows: Any) -> Any:
    """With `labels`, transformers would round the logits to float32."""
    return torch.nn.functional.cross_entropy(model(rows[:, :-1]).logits.flatten(0, 1), rows[:, 1:].flatten())


def error(ours: Any, theirs: Any, scale: Any) -> float:
    assert ours.shape == theirs.shape
    return float((ours - theirs).abs().max() / scale.abs().max())


def gradient_errors(model: Any, rows: Any, ours: dict[str, Any]) -> dict[str, float]:
    loss = mean_loss(model, rows)
    loss.backward()
    theirs = {"loss": loss.detach()} | {name: parameter.grad for name, parameter in model.named_parameters()}
    assert ours.keys() == theirs.keys()
    errors = {}
    for name, expected in theirs.items():
        if ".c_attn." not in name:
            errors[name] = error(ours[name], expected, expected)
            continue
        wanted = expected.chunk(3, -1)
        scales = (wanted[0], wanted[0] if name.endswith("bias") else wanted[1], wanted[2])
        for part, *tensors in zip(("query", "key", "value"), ours[name].chunk(3, -1), wanted, scales, strict=True):
            errors[f"{name} ({part})"] = error(*tensors)
    return errors


def check_fine_tuning(command: list[Any], folder: Path, ids: Any, original: Any) -> float:
    """Fine-tunes, and has transformers repeat the held-out loss and the greedy sample from what was saved."""
    np.save(folder / "ids.npy", ids.numpy().astype(np.uint16))
    options = f"--epochs 1 --context {CONTEXT} --batch-size 1 --temperature 0 --length 12".split()
    prompt = ids[:8]
    files: list[str | Path] = ["--data", folder / "ids.npy", "--save", folder / "tuned"]
    output = subprocess.check_output([*command, *options, *files, "--prompt", str(prompt.tolist())], text=True)
    *_, sample, _, last = output.splitlines()

    tuned, report = AutoModelForCausalLM.from_pretrained(folder / "tuned", output_loading_info=True)
    assert not any(report.values()), report
    with torch.no_grad():
        trained_on = ids[None, CONTEXT : 2 * CONTEXT + 1]
        assert mean_loss(tuned, trained_on) < mean_loss(original, trained_on)
        greedy = tuned.generate(prompt[None], do_sample=False, max_new_tokens=12, eos_token_id=None)[0]
        assert [int(word) for word in sample.split()] == greedy.tolist(), (sample, greedy)
        return abs(float(last.split()[-1]) / float(mean_loss(tuned, ids[None, : CONTEXT + 1])) - 1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[3] / "build/release")
    arguments = parser.parse_args()
    programs = arguments.build / "bin"

    weights = hf_hub_download(arguments.model, "model.safetensors")
    model = AutoModelForCausalLM.from_pretrained(arguments.model, attn_implementation="sdpa").double().eval()
    ids = torch.tensor(AutoTokenizer.from_pretrained(arguments.model)(TEXT).input_ids[: BATCH * (CONTEXT + 1)])
    rows = ids.reshape(BATCH, CONTEXT + 1)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "rows.npy", rows.numpy())
        files = [weights, folder / "rows.npy", folder / "ours.safetensors"]
        subprocess.run([programs / "gpt_gradients", *files, arguments.device], check=True)
        errors = gradient_errors(model, rows, load_file(folder / "ours.safetensors"))
        command = [programs / "gpt", "--weights", weights, "--device", arguments.device]
        held_out = check_fine_tuning(command, folder, ids, model)

    gradients = sorted(errors.keys() - {"loss"}, key=errors.__getitem__)
    print(f"{errors['loss']:.1e}  loss")
    print(f"{errors[gradients[len(gradients) // 2]]:.1e}  the median of {len(gradients)} gradients")
    print(f"{errors[gradients[-1]]:.1e}  the worst, {gradients[-1]}")
    print(f"{max(errors[key] for key in gradients if key.endswith('bias (key)')):.1e}  the worst key bias")
    print(f"{held_out:.1e}  held-out loss after fine-tuning, as printed")
    failed = [key for key, value in (errors | {"held-out loss": held_out}).items() if not value <= TOLERANCE]
    print(f"FAILED: {', '.join(failed)}" if failed else f"All are within {TOLERANCE:.0e}.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
