"""`python -m benchmarks.learning [SCALE]`: AGW on `ward-ir`, with five seeds each in float16 and in float32."""

import sys

import reidkit as rk

SEEDS = range(5)
AUTHORS_MAP = 91.2  # of AGW's own code after 25 epochs, in float32


def main(scale: str = "short") -> None:
    agw = rk.presets.agw(rk.load_data("ward-ir", scale=scale), scale)
    for precision in ("float16", "float32"):
        runs = rk.train(rk.repeat({precision: agw.vary(precision=precision)}, SEEDS), progress=False)
        scores = rk.evaluate(runs, "standard")
        record = runs[precision][0].record
        print(f"{precision}: {record['steps']} steps in {record['seconds']:.0f} s on {record['hardware']}")
        print(f"mAP {scores.mAP.mean():.1f} ± {scores.mAP.std():.1f}: {scores.mAP.round(1).tolist()}", flush=True)
    print(f"The authors' code: {AUTHORS_MAP}")


if __name__ == "__main__":
    main(*sys.argv[1:])
