"""`python -m benchmarks` times reidkit and the baseline side by side, on the GPU if there is one."""

import argparse
from pathlib import Path

import pandas as pd
import torch

from benchmarks import opening, scoring, training
from reidkit.runs.acceleration import MODES
from reidkit.training.device import choose_precision, default_device, hardware

PARTS = ("training", "scoring", "opening")
METHODS = ("agw", "lpgat", "cminfonet")


def show(rows: object) -> None:
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.2f}".format), end="\n\n", flush=True)


def main() -> None:
    device = default_device()
    on_gpu = device.type == "cuda"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--scale", choices=("smoke", "demo", "paper"), default="paper")
    parser.add_argument("--accelerate", nargs="+", choices=MODES, default=MODES if on_gpu else ["none"])
    parser.add_argument("--precision", choices=("auto", "float32", "bfloat16", "float16"), default="auto")
    parser.add_argument("--steps", type=int, default=100 if on_gpu else 3, help="timed steps for each side")
    parser.add_argument("--features", type=Path, help="SYSU-MM01 features to score (default: made-up ones)")
    options = parser.parse_args()
    print(f"{hardware(device)}; torch {torch.__version__}; {choose_precision(options.precision, device)}")
    if "training" in options.parts:
        print(f"Matrix products: {training.matrix_product_gflops(options.precision):.0f} GFLOP/s", flush=True)
        show(training.measure(options.methods, options.scale, options.accelerate, options.steps, options.precision))
    if "scoring" in options.parts:
        show(scoring.measure(options.features))
    if "opening" in options.parts:
        show(opening.measure())


if __name__ == "__main__":
    main()
