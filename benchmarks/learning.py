"""`python -m benchmarks.learning [SCALE]`: both headline methods on `ward-ir`, at full size but for 200 steps only."""

import sys

import reidkit as rk
from reidkit.presets.scales import QUICK_WARMUP

SHORT = {"epochs": 8, "steps_per_epoch": 25, "decay_epochs": (6,)}
GENTLE = QUICK_WARMUP["demo"]  # CMInfoNet's own rate needs its long warm-up


def main(scale: str = "paper") -> None:
    ward = rk.load_data("ward-ir", scale=scale)
    short = SHORT if scale == "paper" else {}
    lpgat, cminfonet = rk.presets.lpgat(ward, scale), rk.presets.cminfonet(ward, scale).vary(search_epochs=1)
    for experiment in (lpgat.vary(**short), cminfonet.vary(**short, **GENTLE)):
        ((run,),) = rk.train(experiment, progress=lambda *_: None).values()
        scores, record = rk.evaluate(run, "standard").iloc[0], run.record
        print(
            f"{experiment.method}: {record['steps']} steps in {record['seconds']:.1f} s on {record['hardware']}, in "
            f"{record['precision']}. R1 {scores.R1:.1f}, mAP {scores.mAP:.1f}, collapsed: {record['collapsed']}",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
