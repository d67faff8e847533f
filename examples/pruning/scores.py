"""Scores a language model's weights on a sample of text, for `sparse prune --scores`.

    python scores.py MODEL TEXT scores.safetensors

A weight scores its magnitude times the norm of the input that it meets, as in Wanda (Sun, Liu,
Bair and Kolter, 2023). Each output's scores are then divided by their median, so that
unstructured pruning takes about as much from every output.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

WINDOW_TOKENS = 512


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="the model's folder")
    parser.add_argument("text", type=Path, help="text like what the model will see")
    parser.add_argument("out", type=Path, help="the .safetensors file to write")
    parser.add_argument("--windows", type=int, default=16, help="of 512 tokens each")
    arguments = parser.parse_args()

    model = AutoModelForCausalLM.from_pretrained(arguments.model, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    text = arguments.text.read_text(encoding="utf-8")
    tokens = tokenizer(text, return_tensors="pt", verbose=False).input_ids
    squares: dict[str, torch.Tensor] = {}

    def recorder(name: str) -> Callable[[torch.nn.Module, tuple[torch.Tensor]], None]:
        def record(_: torch.nn.Module, inputs: tuple[torch.Tensor]) -> None:
            tokens = inputs[0].flatten(0, -2)
            squares[name] = tokens.square().sum(0) + squares.get(name, 0)

        return record

    head = model.get_output_embeddings()
    for name, layer in model.named_modules():
        if isinstance(layer, torch.nn.Linear) and layer is not head:
            layer.register_forward_pre_hook(recorder(f"{name}.weight"))

    with torch.no_grad():
        for window in tokens.split(WINDOW_TOKENS, dim=1)[: arguments.windows]:
            model(window)
        scores = {}
        for name, square in squares.items():
            score = model.get_parameter(name).abs() * square.sqrt()
            medians = score.median(dim=1, keepdim=True).values
            scores[name] = score / medians.clamp_min(1e-30)
    save_file(scores, arguments.out)


if __name__ == "__main__":
    main()
