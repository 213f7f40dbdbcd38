"""The template does all that it says in a project of its own, with real workers and papermill's kernel."""

import re
import subprocess
import sys

import nbformat
import numpy as np
import pandas as pd
import pytest
from torch import nn

import reidkit as rk


@pytest.mark.slow
def test_from_a_minimal_project_to_tables_and_a_model_that_needs_no_reidkit(reidkit, tmp_path, monkeypatch, smoke_sysu):
    project = tmp_path / "my paper"
    assert reidkit("init", project, "--minimal")[0] == 0
    monkeypatch.chdir(project)
    monkeypatch.delenv("REIDKIT_OUTPUTS")
    monkeypatch.delenv("REIDKIT_CONFIG")
    grid = ["-p", "margins", "[0.2]"]
    status, printed = reidkit("reproduce", "start/your_paper", "--scale", "smoke", "--workers", 2, *grid)
    assert status == 0 and "To train: 10," in printed and len(rk.list_runs()) == 10, printed

    scores = rk.evaluate(rk.runs.stored_rows())
    assert set(scores[scores.label.str.startswith("gap_weight")].data) == {"generated-sysu-held-out"}
    ablation = scores.query("data == 'generated-sysu' and protocol == 'all-single'").groupby("label", sort=False).mAP
    assert ablation.size().to_dict() == {"Baseline": 2, "+ attention": 2, "+ gap": 2, "Ours": 2}
    tables = project / "outputs/tables/smoke/generated-sysu/start"
    latex = {name: (tables / f"your_paper_{name}.tex").read_text() for name in ("ablation", "comparison")}
    assert all(f"{mean:.2f}" in latex["ablation"] for mean in ablation.mean()) and "$L_{gap}$" in latex["ablation"]
    assert r"\cite{ye2021channel}" in latex["comparison"] and "generated" in latex["comparison"]
    assert pd.read_csv(tables / "your_paper_costs.csv")["parameters (M)"].is_unique

    (model,) = project.glob("outputs/models/**/ours.pt2")
    (notebook,) = project.glob("notebooks/**/*.ipynb")
    (ours,) = (cell.source for cell in nbformat.read(notebook, 4).cells if "class RowAttention" in cell.source)
    exec(ours, classes := {"nn": nn})
    run = rk.open_run(rk.runs.stored_rows("Ours")["Ours"][0].key, attention=classes["RowAttention"])
    rk.data.read_image(smoke_sysu.test.root / smoke_sysu.test.paths[0]).save(model.parent / "crop.jpg")
    code = re.search("```python\n(.*?)```", model.with_suffix(".pt2.md").read_text(), re.DOTALL)[1]
    script = f"import sys\nsys.modules['reidkit'] = None\n{code}\nnp.save('features.npy', features)"
    subprocess.run([sys.executable, "-c", script], cwd=model.parent, check=True)
    expected = rk.embed(run, model.parent / "crop.jpg", modality="visible")
    np.testing.assert_allclose(np.load(model.parent / "features.npy"), expected, atol=1e-5)
