import numpy as np
import pandas as pd

import reidkit as rk


def test_an_own_set_gives_as_many_protocols_as_a_notebook_asks_for(tmp_path, outputs):
    images = rk.load_data("sysu", scale="smoke").train
    columns = {"path": [images.root / path for path in images.paths], "person": images.person, "camera": images.camera}
    file = tmp_path / "mine.tsv"
    pd.DataFrame(columns).assign(modality=np.where(images.infrared, "ir", "rgb")).to_csv(file, sep="\t", index=False)
    nb = rk.Notebook("mine/own", {"scale": "smoke", "seed": 0, "seeds": [], "data": [str(file)]})
    runs = rk.train(rk.presets.lpgat(nb.load("sysu"), "smoke").vary(epochs=0))
    assert nb.evaluate(runs, "all-single").protocol.tolist() == ["standard"]
    assert nb.evaluate(runs, "all-single", "all-multi").protocol.tolist() == ["standard", "visible-to-infrared"]
