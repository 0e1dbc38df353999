"""Train and score a model from a folder that `kgvqa prepare` wrote.

It needs only torch, Lightning, PyTorch Geometric and safetensors. It prints the score as JSON, and
resumes if it is repeated. For several hosts, start it with `torchrun ... -m supervqa`.
"""

import argparse
import json
import sys
from contextlib import redirect_stdout
from pathlib import Path

from supervqa.config import Execution
from supervqa.errors import SuperVqaError


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m supervqa", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path)
    add("--runs", type=Path, metavar="DIR", help="where the run goes; FOLDER/runs by default")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="change a setting")
    add("--seed", type=int)
    add("--model", metavar="FILE.py:CLASS", help="your own module")
    add("--devices", type=int, default=1, metavar="N", help="GPUs, or CPU processes, on this host")
    add("--workers", type=int, metavar="N", help="threads that gather batches")
    add("--compile", action="store_true", help="use torch.compile, for long trainings")
    add("--json", action="store_true", help="changes nothing: the output is always JSON")
    return parser.parse_args()


def main() -> None:
    options = _options()
    changes = [*options.set, *([] if options.seed is None else [f"seed={options.seed}"])]
    try:
        execution = Execution(
            devices=options.devices, workers=options.workers, compile=options.compile
        )
        with redirect_stdout(sys.stderr):
            from supervqa.train.distributed import launched
            from supervqa.train.standalone import train_and_score

            runs = options.runs or options.folder / "runs"
            arguments = options.folder, runs, changes, options.model, execution
            report = launched(execution.devices, train_and_score, *arguments)
    except SuperVqaError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error}. Check that --runs may be written to, and that it has room.")
    if report:
        print(json.dumps(report))


if __name__ == "__main__":
    main()
