import re
from pathlib import Path

import pytest
import transformers
from test_prune import language_model

ROOT = Path(__file__).parents[2]


@pytest.mark.filterwarnings("ignore:Sparse .*:UserWarning")
@pytest.mark.parametrize(
    "page", ["README.md", "docs/python.md", "docs/solvers.md", "docs/graphs.md"]
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    # A small random model stands in for the one that the manual downloads.
    model, batches = language_model()

    def tokenize(text, **_):
        return transformers.BatchEncoding({"input_ids": batches[0].repeat(1, 20)[:1]})

    monkeypatch.setattr(transformers.AutoModelForCausalLM, "from_pretrained", lambda _: model)
    monkeypatch.setattr(transformers.AutoTokenizer, "from_pretrained", lambda _: tokenize)
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    names = {}
    for example in examples:
        exec(example, names)
    assert "sd" in names
