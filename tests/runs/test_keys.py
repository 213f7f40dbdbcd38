"""A run is trained again exactly when something that shapes its numbers has changed."""

import ast
import dataclasses
import importlib
import shutil
import sys

import pytest
import torch
from safetensors.torch import save_file

import reidkit as rk
from reidkit.workbench.fingerprint import fingerprint
from reidkit.workbench.fingerprint.libraries import library, with_version
from reidkit.workbench.identity.key import settings_of

LOSS = """
MARGIN = 0.3

def spread(x):
    return x.std(0).mean()

def gap(features):
    return (MARGIN - spread(features.embedding)).square()
"""
SETTINGS = """
import dataclasses, enum, pydantic, typing

class Knobs(typing.NamedTuple):
    k: int = 1

class Mode(enum.Enum):
    SOFT = 2

@dataclasses.dataclass(slots=True)
class Lists:
    sizes: list = dataclasses.field(default_factory=lambda: [5, 6])

class Checked(pydantic.BaseModel):
    share: float = 0.25

def gap(features):
    return features.embedding.mean() * Knobs().k * Mode.SOFT.value * Lists().sizes[1] * Checked().share
"""
LOCAL_DECORATOR = """
def make(k):
    def scaled(loss):
        return lambda features: k * loss(features)

    @scaled
    def loss(features):
        return features.embedding.mean()

    return loss

gap = make(1)
"""
MODULE = """
import dataclasses

@dataclasses.dataclass
class Knobs:
    power: int = 2

class Base(torch.nn.Module):
    SCALE = 1.0

    @property
    def knobs(self):
        return Knobs()

    @knobs.setter
    def knobs(self, knobs):
        self.power = knobs.power + 1

    @staticmethod
    @torch.no_grad()
    def target():
        return 0.5

class gap(Base):
    def __init__(self, people, width):
        super().__init__()
        self.centres = torch.nn.Parameter(torch.randn(people, width))

    def forward(self, features):
        errors = [features.parts()[0] - self.centres[features.labels] - self.target() for _ in range(1)]
        return self.SCALE * errors[0].pow(self.knobs.power).mean()
"""


@pytest.fixture
def key_with(cell, lpgat, key_of):
    return lambda source: key_of(lpgat.with_loss("gap", cell(source)["gap"]))


@pytest.mark.parametrize(
    ("source", "old", "new"),
    [
        (LOSS, "square", "abs"),
        (LOSS, "std", "var"),
        (LOSS, "0.3", "0.4"),
        (MODULE, "int = 2", "int = 4"),
        (MODULE, "SCALE = 1.0", "SCALE = 2.0"),
        (MODULE, "0.5", "0.6"),
        (MODULE, "randn", "zeros"),
        (MODULE, "power + 1", "power + 2"),
        (LOCAL_DECORATOR, "make(1)", "make(2)"),
        (SETTINGS, "k: int = 1", "k: int = 3"),
        (SETTINGS, "SOFT = 2", "SOFT = 4"),
        (SETTINGS, "[5, 6]", "[5, 7]"),
        (SETTINGS, "0.25", "0.75"),
        ("def make(k):\n    return lambda f: k * f.embedding.mean()\ngap = make(1)", "make(1)", "make(2)"),
        ("T = {'a': [torch.ones(2)]}\ndef gap(f):\n    return f.embedding.mean() * T['a'][0].sum()", "ones", "zeros"),
        ("K = 1\ndef h(x, k=K):\n    return x * k\ndef gap(f):\n    return h(f.embedding).mean()", "K = 1", "K = 2"),
        ("a, b = lambda f: f.embedding.mean(), lambda f: f.embedding.std()\ngap = a", "gap = a", "gap = b"),
        ("from torch import sin as act\ndef gap(f):\n    return act(f.embedding).mean()", "sin", "cos"),
        ("import functools\ngap = functools.partial(rk.losses.cross_centre_contrast, tau=0.1)", "0.1", "0.3"),
        ("exec('def gap(f): return 2 * f.embedding.mean()')", "2 *", "3 *"),
        ("import pandas\nT = pandas.DataFrame({'k': [1, 2]})\ngap = lambda f: f.embedding.mean() * T.k[0]", "2]", "3]"),
        ("import types\nc = types.SimpleNamespace(k=1)\ndef gap(f):\n    return c.k * f.embedding.mean()", "=1", "=2"),
    ],
)
def test_editing_a_loss_a_helper_or_a_constant_changes_the_key(source, old, new, key_with):
    assert key_with(source) == key_with(source) != key_with(source.replace(old, new))


def test_comments_docstrings_annotations_and_layout_change_nothing(key_with):
    edited = LOSS.replace("def gap(features):", '# Mine.\n\ndef gap(\n    features: rk.Features,\n):\n    """Doc."""')
    assert key_with(LOSS) == key_with("UNRELATED = 1\n" + edited.replace("0.3", ".30  # tuned"))


def test_a_library_installed_in_any_folder_counts_by_its_version_and_own_code_beside_it_does_not(tmp_path, monkeypatch):
    files = {
        "targeted/__init__.py": "",
        "beside_it.py": "",
        "targeted-1.5.dist-info/METADATA": "Name: targeted\nVersion: 1.5\n",
        "targeted-1.5.dist-info/RECORD": "targeted/__init__.py,,\n",
        "beside_it.egg-info/SOURCES.txt": "beside_it.py\n",  # as an editable install leaves
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    found = [with_version(library(importlib.import_module(name).__name__)) for name in ("targeted", "beside_it")]
    assert found == ["targeted 1.5", None]


def test_a_constant_changed_in_a_later_cell_retrains_that_run_but_not_the_baseline(cell, lpgat, outputs):
    namespace = cell(LOSS)
    rows = {"baseline": lpgat, "mine": lpgat.with_loss("gap", namespace["gap"])}
    old = rk.train(rows)["mine"][0]
    cell("MARGIN = 0.5", namespace)
    plan = rk.plan(rows)
    assert (
        plan.state.tolist() == ["done", "missing"]
        and f"{old.key} has these settings but other code (loss gap)" in plan.note[1]
    )
    reused = rk.train(rows, reuse_other_code=True)["mine"]
    assert reused[0].key == old.key and rk.evaluate(reused).other_code.all()
    assert rk.train(rows)["mine"][0].key != old.key and rk.open_run(old.key).history.gap.notna().all()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("L = torch.nn.Linear(2, 2)\ndef gap(f):\n    return L(f.embedding[:, :2]).mean()", "nn.Module that owns"),
        ("def gap(f):\n    return later(f)", "Run the cell"),
    ],
)
def test_what_cannot_be_fingerprinted_is_refused_with_a_way_out(source, message, key_with):
    with pytest.raises(rk.ReidkitError, match=message):
        key_with(source)


@pytest.fixture
def own_module(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(source):
        (tmp_path / "my_losses.py").write_text(source)
        sys.modules.pop("my_losses", None)
        importlib.invalidate_caches()
        return importlib.import_module("my_losses")

    yield load
    sys.modules.pop("my_losses", None)


@pytest.mark.parametrize(
    "caller",
    [
        "import my_losses\ndef gap(f):\n    return my_losses.gap(f)",
        "def gap(f):\n    from my_losses import gap as inner\n    return inner(f)",
        "def gap(f):\n    import my_losses\n    return my_losses.gap(f)",
    ],
)
def test_helpers_in_the_users_own_modules_are_followed(caller, own_module, key_with):
    keys = [own_module(source) and key_with(caller) for source in (LOSS, "# New.\n" + LOSS, LOSS.replace("std", "var"))]
    assert keys[0] == keys[1] != keys[2]


def test_a_file_edited_after_its_import_never_lends_its_text_to_the_old_code(own_module, tmp_path):
    module = own_module(LOSS)
    (tmp_path / "my_losses.py").write_text("# A comment.\n" + LOSS.replace("square()", "abs()"))
    assert "std" in fingerprint(module.spread).sources["my_losses.spread"]
    with pytest.raises(rk.ReidkitError, match="Restart the kernel"):
        fingerprint(module.gap)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("reidkit.training.augmentation.UNCHANGED", 5),
        ("reidkit.training.loop.draw_batches", lambda *_: None),
        ("reidkit.models.stripe_net.resnet", lambda *_: None),
        ("reidkit.losses.centres.centres", lambda *_: None),
        ("reidkit.workbench.data.decoding.read_image", lambda *_: None),
    ],
)
def test_the_packages_own_code_is_covered(name, value, lpgat, key_of, monkeypatch):
    before = key_of(lpgat)
    monkeypatch.setattr(name, value)
    assert key_of(lpgat) != before


def test_equal_settings_share_a_run(lpgat, key_of):
    assert key_of(lpgat.vary(graph_weight=0, beta=7)) == key_of(lpgat.without("graph")) != key_of(lpgat)
    reordered = lpgat.without("hc").with_loss("hc", rk.losses.hetero_centre, 0.5)
    for same in (lpgat.vary(beta=2, tau="0.2"), lpgat.vary(flip_test=True, rerank=True), reordered):
        assert key_of(same) == key_of(lpgat)
    others = [lpgat.vary(seed=1), lpgat.vary(epochs=3), lpgat.vary(random_erasing=True), lpgat.vary(shared_from=2)]
    assert len({key_of(experiment) for experiment in (lpgat, *others)}) == 5


def test_initial_weights_count_by_content(lpgat, key_of, tmp_path):
    keys = []
    for name, value in (("a", 1.0), ("b", 1.0), ("b", 2.0)):
        save_file({"conv1.weight": torch.tensor(value)}, tmp_path / name)
        keys.append(key_of(lpgat.vary(weights=tmp_path / name)))
    assert keys[0] == keys[1] != keys[2]
    layers = [torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)]
    assert key_of(lpgat.with_loss("own", layers[0])) != key_of(lpgat.with_loss("own", layers[1]))


def test_moving_the_data_changes_nothing_and_replacing_an_image_does(smoke_sysu, key_of, tmp_path):
    def key():
        return key_of(rk.presets.lpgat(rk.load_data("sysu", tmp_path / "moved"), "smoke"))

    shutil.copytree(smoke_sysu.train.root, tmp_path / "moved")
    assert key() == key_of(rk.presets.lpgat(smoke_sysu, "smoke"))
    before, (first, second) = key(), smoke_sysu.train.paths[:2]
    shutil.copy2(tmp_path / "moved" / second, tmp_path / "moved" / first)
    assert key() != before


def test_what_a_later_python_adds_to_a_class_changes_no_key(cell, lpgat, key_of):
    made = cell(SETTINGS)
    mine = lpgat.with_loss("gap", made["gap"])
    before = key_of(mine)
    made["Lists"].__replace__ = dataclasses.replace
    made["Knobs"].__replace__ = made["Knobs"]._replace
    made["Mode"]._generate_next_value_ = staticmethod(made["Mode"]._generate_next_value_)
    assert key_of(mine) == before


def test_an_f_string_is_written_in_one_way_on_every_python(cell, monkeypatch):
    unparse = ast.unparse
    monkeypatch.setattr(ast, "unparse", lambda node: unparse(node).replace('"', "'"))  # as Python 3.12.3 writes it
    (text,) = fingerprint(cell("""name = lambda row: f'{row["a"]}!'""")["name"]).sources.values()
    assert text == '''lambda row: f"{row['a']}!"'''


@pytest.mark.parametrize(("consensus", "views"), [(True, 1), (False, 2), (True, 2)])
def test_only_the_consensus_of_several_views_has_lost_its_earlier_key(consensus, views, agw):
    settings = settings_of(agw.vary(consensus=consensus, visible_views=views), "images")
    earlier = {"recipe", "network", "losses", "gate_rate", "search", "images"}
    assert (settings.keys() != earlier) == (consensus and views == 2)
