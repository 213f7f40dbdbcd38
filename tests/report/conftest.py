import json

import pandas as pd
import pytest


@pytest.fixture(scope="session")
def scored():
    """Builds rows like those of `rk.evaluate`: one per seed and split, from `values` (seeds, or seeds by splits).

    `changes` and `settings` are dicts. Each label is an experiment of its own, unless `experiment` says otherwise.
    """

    def build(label, values, changes=(), settings=(), first_seed=0, **columns):
        rows, changes = [], dict(changes)
        for seed, per_split in enumerate(values, start=first_seed):
            for split, value in enumerate(per_split if isinstance(per_split, list) else [per_split], start=1):
                row = {"label": label, "protocol": "all-single", "dataset": "sysu", "data": "sysu", "scale": "paper"}
                row |= dict.fromkeys(("R1", "R3", "R5", "R10", "R20"), value) | {"mAP": value / 2, "mINP": value / 4}
                row |= {"run": f"{label}-{seed}-{split}", "seed": seed, "split": split, "splits": 1, "trials": 10}
                row |= {"draw": "community", "precision": "float32", "collapsed": False, "cmc": [value] * 20}
                row |= {"method": "lpgat", "experiment": f"of {label}", "train_split": split, "switches": ""}
                row |= {"changes": json.dumps(changes), "settings": json.dumps(dict(settings))}
                row |= {name: changes.get(name, False) for name in ("flip_test", "rerank", "imported", "other_code")}
                row |= {"R1_gallery_sd": 1.0 + seed, "mAP_gallery_sd": 0.5} | columns
                rows.append({"trained_on": row["data"]} | row)
        return pd.DataFrame(rows)

    return build
