"""Prints the perplexity of language models on the end of a text.

python perplexity.py TEXT MODEL PRUNED ...
"""

import argparse
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

WINDOW_TOKENS = 512


def perplexity(folder: str, text: str, windows: int) -> float:
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokens = tokenizer(text, return_tensors="pt", verbose=False).input_ids
    # scores.py reads the start of the text, so this part is new to it.
    parts = tokens[:, -windows * WINDOW_TOKENS :].split(WINDOW_TOKENS, dim=1)
    with torch.no_grad():
        losses = torch.stack([model(part, labels=part).loss for part in parts])
    return float(losses.mean().exp())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("models", nargs="+", help="their folders")
    parser.add_argument("--windows", type=int, default=8, help="of 512 tokens each")
    arguments = parser.parse_args()
    text = arguments.text.read_text(encoding="utf-8")
    for folder in arguments.models:
        score = perplexity(folder, text, arguments.windows)
        print(f"{score:14,.1f}  {folder}", flush=True)


if __name__ == "__main__":
    main()
