"""`python -m benchmarks` times reidkit and the baseline side by side, on the GPU if there is one."""

import argparse
from pathlib import Path

import pandas as pd
import torch

from benchmarks import opening, scoring, training
from reidkit.workbench.hardware.device import choose_precision, default_device, hardware, release_gpu
from reidkit.workbench.speed.acceleration import MODES

PARTS = ("training", "scoring", "opening")
METHODS = ("agw", "lpgat", "cminfonet", training.WITH_OWN_LOSS, "caj", "deen", "dns", "pmt")


def show(rows: list[dict]) -> None:
    cells = [{name: f"{v:.2f}" if isinstance(v, float) else str(v) for name, v in row.items()} for row in rows]
    table = pd.DataFrame(cells).fillna("")
    print(table[sorted(table, key=lambda name: name == "note")].to_string(index=False), end="\n\n", flush=True)


def main() -> None:
    device = default_device()
    on_gpu = device.type == "cuda"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--scale", choices=("smoke", "demo", "paper"), default="paper")
    parser.add_argument(
        "--accelerate", nargs="+", choices=("tuned", *MODES), default=["tuned", "auto"] if on_gpu else ["none"]
    )
    parser.add_argument("--precision", choices=("auto", "float32", "bfloat16", "float16"), default="auto")
    parser.add_argument("--turns", type=int, default=training.FEWEST_TURNS, help="timed turns for each side")
    parser.add_argument("--steps", type=int, default=20 if on_gpu else 1, help="steps in a turn")
    parser.add_argument("--features", type=Path, help="SYSU-MM01 features to score (default: made-up ones)")
    options = parser.parse_args()
    if options.turns < training.FEWEST_TURNS or options.steps < 1:
        parser.error(f"A spread needs at least {training.FEWEST_TURNS} turns, of at least one step.")
    print(f"{hardware(device)}; torch {torch.__version__}; {choose_precision(options.precision, device)}")
    if "training" in options.parts:
        print(f"Matrix products: {training.matrix_product_gflops(options.precision):.0f} GFLOP/s", flush=True)
        release_gpu(device)
        for method in options.methods:
            timing = options.accelerate, options.turns, options.steps, options.precision
            show(training.measure(method, options.scale, *timing))
    if "scoring" in options.parts:
        show(scoring.measure(options.features))
    if "opening" in options.parts:
        show(opening.measure())


if __name__ == "__main__":
    main()
