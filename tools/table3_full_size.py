"""Publishes LPGAT's Table 3 at full size, from scores that were measured on a GPU. It trains nothing.

Run it as `python -m tools.table3_full_size`.
"""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import reidkit as rk

PUBLISHED = Path(__file__).parents[1] / "outputs/published"
SCORES = PUBLISHED / "measurements/lpgat_table3_h100.csv"
NOTE = (
    "Trained for 12 of the paper's 60 epochs on ward-ir (35 test identities, with the red channel as infrared), "
    "on one H100 in bfloat16, at commit 8e2ad6c. It reproduces no number of the paper."
)
ROWS = ["B", "B + GAT", "B + LPGAT-k", "B + LPGAT", "B + C3L", "B + LPGAT + C3L"]
OVER_BASELINE = [("B", label) for label in ROWS[1:]]
FURTHER_STEPS = [
    ("B + GAT", "B + LPGAT-k"),  # pairs as nodes
    ("B + LPGAT-k", "B + LPGAT"),  # contextual attention
    ("B + LPGAT", "B + LPGAT + C3L"),  # C3L beside the graph
    ("B + C3L", "B + LPGAT + C3L"),  # the graph beside C3L
]


def plot(scores: pd.DataFrame) -> Figure:
    """Plots each row's mAP for every seed, and beside it the row's paired gain over the baseline."""
    rk.report.use_style()
    figure = Figure(figsize=(8, 3.2))
    left, right = figure.subplots(1, 2, sharey=True)

    seeds = scores[scores["label"].isin(ROWS)]
    means = rk.summarise(seeds)
    left.plot(seeds["mAP"], seeds["label"], "o", alpha=0.5)
    left.plot(means["mAP"], means["label"], "k|", markersize=16, markeredgewidth=2)
    left.set(title="Each seed (dot) and the mean (bar)", xlabel="Mean average precision (mAP, %)")
    left.set_ylim(len(ROWS) - 0.5, -0.5)

    gains = rk.report.gains(scores, OVER_BASELINE, ["mAP"]).frame
    right.errorbar(gains["gain"], gains["to"], xerr=gains["high"] - gains["gain"], fmt="o", capsize=3)
    right.axvline(0, color="black", linewidth=0.8)
    right.set(title="Gain over the baseline B, paired by seed", xlabel="Points of mAP, with a 95% interval")
    figure.suptitle("LPGAT's Table 3 at full size, on ward-ir")
    return figure


def publish(folder: Path) -> None:
    """Writes the table and its gains as Markdown and CSV, and the plot as a PNG file."""
    scores = pd.read_csv(SCORES, keep_default_na=False)
    tables = {
        "table3_full_size": rk.compare(scores, "lpgat/table3"),
        "table3_full_size_gains": rk.report.gains(scores, OVER_BASELINE + FURTHER_STEPS),
    }
    written = rk.report.save_figure(plot(scores), folder / "figures/lpgat/table3_full_size", NOTE)
    for name, table in tables.items():
        written += table.save(folder / "tables/lpgat" / name, NOTE)
    for path in written:
        if path.suffix not in (".md", ".csv", ".png"):
            path.unlink()


if __name__ == "__main__":
    publish(PUBLISHED)
