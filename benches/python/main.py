"""What `cargo xtask bench python` runs. `python/plans/bcsstk` is one job on some matrices."""

import argparse
import importlib
from pathlib import Path

import sparse_dispatch as sd

#: Each is imported only when it runs, since PyTorch brings threads of its own.
JOBS = {
    "plans": "scipy_jobs",
    "once": "scipy_jobs",
    "solvers": "scipy_jobs",
    "products": "spgemm_jobs",
    "gram": "spgemm_jobs",
    "graphs": "torch_jobs",
    "model": "torch_jobs",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--matrices", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("filters", nargs="+")
    arguments = parser.parse_args()
    for text in arguments.filters:
        job, part = f"{text}//".split("/")[1:3]
        if job and job not in JOBS:
            parser.error(f"the jobs are {', '.join(JOBS)}, not {job!r}")
        files = sorted(arguments.matrices.glob("*.*tx*")) if arguments.matrices else []
        matrices = {
            path.name.split(".")[0]: sd.read(path).astype(float)
            for path in files
            if part in path.name and job not in ("gram", "model")
        }
        if not matrices and job not in ("gram", "model"):
            parser.error("no matrix was found; give --matrices a folder of .mtx files")
        for name in [job] if job else JOBS:
            getattr(importlib.import_module(JOBS[name]), name)(matrices, arguments.rounds)


main()
