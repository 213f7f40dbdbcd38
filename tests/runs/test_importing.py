"""Importing the authors' checkpoints. The files are made up, in their layouts."""

import io
import json
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import reidkit as rk
from reidkit.training.model import Model
from reidkit.workbench.cli import main
from reidkit.workbench.exchange.released import released_names

SCORES = {"cmc": np.float32([0.475, 0.6]), "mAP": np.float64(0.4765), "mINP": np.float32(0.353), "epoch": 30}


def save(path, content, legacy=False):
    """`legacy` is the older format of torch, with NumPy 1's names."""
    buffer = io.BytesIO()
    torch.save(content, buffer, _use_new_zipfile_serialization=not legacy)
    path.write_bytes(buffer.getvalue().replace(b"numpy._core.", b"numpy.core.") if legacy else buffer.getvalue())
    return path


@pytest.mark.slow
@pytest.mark.xdist_group("references")
@pytest.mark.parametrize("method", ["agw", "caj", "deen", "dns", "pmt"])
def test_a_file_gives_its_authors_test_features(
    method, reference_data, recipe, smoke_sysu, outputs, tmp_path, monkeypatch
):
    monkeypatch.setitem(rk.data.SETS["sysu"].counts, "training people", 7)  # as in the reference files
    stem = reference_data / "methods" / method
    reference = json.loads(stem.with_suffix(".json").read_text())
    tensors = {
        name: torch.from_numpy(np.asarray(v)).float() for name, v in recipe.state(reference["layout"], 0).items()
    }
    file = save(tmp_path / "best.t", tensors if method == "pmt" else {"net": tensors, **SCORES}, legacy=method == "agw")
    run = rk.open_run(rk.import_checkpoint(file, method, smoke_sysu).key)
    pixels = torch.from_numpy(recipe.pixels("test", reference["size"], 0, people=2, each=1)[0])
    with torch.no_grad():
        found = run.network()(pixels, torch.arange(4) >= 2)
    found = F.normalize(found, dim=1) if run.testing.rank_by == "cosine" else 2 * found
    expected = torch.from_numpy(np.load(stem.with_suffix(".npz"))["test_features"])
    assert (found - expected).norm() < 1e-5 * expected.norm()
    assert run.record["checkpoint"].get("mAP") == (None if method == "pmt" else pytest.approx(47.65))
    rk.remove_run(run.key)
    file.unlink()


@pytest.fixture
def tensors_for(monkeypatch, outputs):
    """Makes CAJ's network tiny at paper scale, and gives the authors' tensors for that many people."""
    caj = rk.presets.caj
    monkeypatch.setattr(rk.presets, "caj", lambda data, _scale: caj(data, "smoke"))

    def make(people, seed=0):
        model = Model(caj(rk.data.outline("sysu"), "smoke").vary(seed=seed), people)
        weights, names = model.state_dict(), released_names("caj", model)
        stacked = ((names[key], tensor) for key, tensor in weights.items() if tensor.dim())
        return {
            n: part for theirs, tensor in stacked for n, part in zip(theirs, tensor.chunk(len(theirs)), strict=True)
        }

    return make


@pytest.fixture
def file_for(tensors_for, tmp_path):
    return lambda people, name="best.t", seed=0: save(tmp_path / name, {"net": tensors_for(people, seed), **SCORES})


@pytest.fixture(scope="module")
def regdb():
    return rk.load_data("regdb", scale="smoke")


def test_it_is_scored_with_the_methods_testing_marked_and_stands_for_no_training(file_for, smoke_sysu):
    people = len(smoke_sysu.train.people)
    run = rk.import_checkpoint(file_for(people), "caj", smoke_sysu)
    scores = rk.evaluate({"CAJ": run}, "all-single")
    assert scores.imported.item() and scores.flip_test.item()
    assert rk.evaluate(rk.open_run(run.key), "all-single", data=smoke_sysu).mAP.item() == scores.mAP.item()
    assert "CAJ [imported" in rk.compare(scores, "baselines/table1").to_markdown().replace("\\", "")
    assert rk.plan(run.experiment, reuse_other_code=True).state.tolist() == ["missing"]
    assert rk.import_checkpoint(file_for(people, "copy.t"), "caj", smoke_sysu).key == run.key
    assert rk.import_checkpoint(file_for(people, seed=1), "caj", smoke_sysu).key != run.key
    assert rk.list_runs().state.tolist() == ["done", "done"] and run.epochs.empty


def test_it_is_never_scored_on_people_that_it_has_seen(file_for, regdb):
    file = file_for(len(regdb.train.people))
    with pytest.raises(rk.ReidkitError, match="splits of regdb it was trained on"):
        rk.import_checkpoint(file, "caj", regdb)
    run = rk.import_checkpoint(file, "caj", regdb, split=2)
    assert rk.evaluate(run).train_split.tolist() == [2, 2]
    for seen in (regdb, regdb.with_split(2).held_out()):
        with pytest.raises(rk.ReidkitError, match="inflated"):
            rk.evaluate(rk.open_run(run.key), data=seen)
    with pytest.raises(rk.ReidkitError, match="as split 3"):
        rk.import_checkpoint(file_for(len(regdb.train.people), "regdb_trial_3_best.t"), "caj", regdb, split=1)
    with pytest.raises(rk.ReidkitError, match=f"already run {run.key}, trained on generated-regdb, split 2"):
        rk.import_checkpoint(file, "caj", regdb, split=1)
    (file.parent / "Trial-4").mkdir()
    with pytest.raises(rk.ReidkitError, match="as split 4"):
        rk.import_checkpoint(file_for(206, "Trial-4/best.t"), "caj", regdb, split=1)


def test_only_generated_people_may_stand_in_for_its_training_set(file_for, smoke_sysu, regdb):
    real, file = replace(smoke_sysu, label="sysu", generated=False, population="sysu"), file_for(395)
    with pytest.raises(rk.ReidkitError, match="trained on 395 people, but sysu has"):
        rk.import_checkpoint(file, "caj", real)
    with pytest.raises(rk.ReidkitError, match="trained on 206 people, but sysu has 395"):
        rk.import_checkpoint(file_for(206, "other.t"), "caj", smoke_sysu)
    run = rk.import_checkpoint(file, "caj", smoke_sysu)
    assert {*rk.evaluate(run).trained_on, *rk.evaluate(run, data=regdb).trained_on} == {"sysu"}
    with pytest.raises(rk.ReidkitError, match="Import it again"):
        rk.evaluate(run, data=real.held_out())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"NL_2.0.phi.bias": None}, "NL_2.0.phi.bias is missing"),
        ({"bottleneck.running_var": None}, "bottleneck.running_var is missing"),
        ({"classifier.weight": None}, "classifier.weight is missing"),
        ({"bottleneck.weight": torch.ones(1)}, r"has shape \(1,\), not \(64,\)"),
        ({"bottleneck.weight": torch.full((64,), torch.nan)}, "is not finite"),
        ({"attention.weight": torch.ones(1)}, "attention.weight has no place"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(changes, message, tensors_for, smoke_sysu, tmp_path):
    tensors = {name: tensor for name, tensor in (tensors_for(395) | changes).items() if tensor is not None}
    with pytest.raises(rk.ReidkitError, match=message):
        rk.import_checkpoint(save(tmp_path / "best.t", {"net": tensors}), "caj", smoke_sysu)
    assert rk.list_runs().empty


def test_other_files_are_refused_in_a_line(file_for, tensors_for, smoke_sysu, tmp_path):
    (tmp_path / "cut.t").write_bytes(file_for(5).read_bytes()[:5000])
    (tmp_path / "page.t").write_text("<!DOCTYPE html>")
    save(tmp_path / "object.t", {"net": tensors_for(5), "share": Fraction(1, 2)})
    save(tmp_path / "list.t", [1, 2])
    for name in ("cut.t", "page.t", "object.t", "list.t", "absent.t"):
        with pytest.raises(rk.ReidkitError, match=name) as raised:
            rk.import_checkpoint(tmp_path / name, "caj", smoke_sysu)
        assert "\n" not in str(raised.value)
    with pytest.raises(rk.ReidkitError, match="Choose from: agw, caj, deen, dns, pmt"):
        rk.import_checkpoint(file_for(5), "lpgat", smoke_sysu)


@pytest.mark.parametrize(("key", "prefix"), [("net", "module."), ("state_dict", ""), ("model", "_orig_mod.module.")])
def test_the_usual_wrappers_are_opened(key, prefix, tensors_for, smoke_sysu, tmp_path):
    tensors = tensors_for(395)
    stored = {key: {prefix + name: tensor for name, tensor in tensors.items()}, "epoch": np.int64(3)}
    run = rk.import_checkpoint(save(tmp_path / "best.t", stored), "caj", smoke_sysu)
    assert torch.equal(run.weights()["network.classify.weight"], tensors["classifier.weight"])


def test_a_refusal_names_an_object_or_the_size_as_its_cause(smoke_sysu, outputs, tmp_path):
    with pytest.raises(rk.ReidkitError, match=r"Python object \(fractions.Fraction\)"):
        rk.import_checkpoint(save(tmp_path / "best.t", {"net": {}, "share": Fraction(1, 2)}), "caj", smoke_sysu)
    with (tmp_path / "huge.t").open("wb") as file:
        file.truncate(2 * 10**9 + 1)  # which takes no room on the disk
    with pytest.raises(rk.ReidkitError, match="larger than 2 GB"):
        rk.import_checkpoint(tmp_path / "huge.t", "caj", smoke_sysu)


def test_the_command_needs_regdbs_split(file_for, regdb, capsys):
    arguments = ["import", str(file_for(len(regdb.train.people))), "caj", "--data", f"regdb={regdb.train.root}"]
    with pytest.raises(SystemExit, match="--split"):
        main(arguments)
    main([*arguments, "--split", "2"])
    (listed,) = rk.list_runs().itertuples()
    assert listed.run in capsys.readouterr().out and listed.split == 2
