from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch

import reidkit as rk

SHARED = {
    "image_size": (288, 144),
    "padding": 10,
    "backbone": "resnet50",
    "weights": "imagenet",
    "momentum": 0.9,
    "weight_decay": 5e-4,
    "backbone_rate": 0.1,
    "steps_per_epoch": None,
    "identity_weight": 1,
    "channel_augmentation": False,
    "random_erasing": False,
    "flip_test": False,
    "rerank": False,
}
AGW_LIKE = {
    "images_per_person": 4,
    "with_replacement": True,
    "rate": 0.1,
    "warmup_epochs": 10,
    "decay_epochs": (20, 50),
    "loss_scale": 1,
}
RECIPES = {
    "lpgat": {
        "last_stride": 1,
        "shared_from": 5,
        "stripes": 6,
        "width": 512,
        "people_per_batch": 4,
        "images_per_person": 8,
        "with_replacement": False,
        "epochs": 60,
        "rate": 0.01,
        "warmup_epochs": 0,
        "decay_epochs": (30,),
        "loss_scale": 6,
        "hc_weight": 0.5,
        "graph_weight": 0.4,
        "c3l_weight": 0.5,
        "beta": 2,
        "tau": 0.2,
        "contextual": True,
        "absolute": False,
        "anchors": "visible",
    },
    "cminfonet": AGW_LIKE
    | {
        "last_stride": 2,
        "placement": "cminfonet",
        "people_per_batch": 4,
        "epochs": 120,
        "saliency": True,
        "search_epochs": 10,
        "gate_rate": 1e-3,
        "consensus": True,
        "main": "global",
        "auxiliary": "single",
        "test_consensus": False,
        "wrq_weight": 1,
        "ml_weight": 0.01,
        "ib_weight": 0.0005,
        "alpha": 1,
        "beta": 1,
        "similarity": "cosine",
        "balance": 0.5,
        "printed_sign": False,
    },
    "agw": AGW_LIKE
    | {
        "last_stride": 1,
        "placement": "agw",
        "people_per_batch": 8,
        "epochs": 81,
        "saliency": False,
        "consensus": False,
        "wrt_weight": 1,
    },
}


@pytest.mark.parametrize("method", RECIPES)
def test_paper_presets_equal_the_recipes(method):
    experiment, expected = getattr(rk.presets, method)(rk.data.outline("regdb"), "paper"), SHARED | RECIPES[method]
    assert {name: experiment.settings[name] for name in expected} == expected
    assert {f"{name}_weight" for name in experiment.losses} == {name for name in expected if name.endswith("_weight")}
    assert experiment.splits == tuple(range(1, 11)) and experiment.switches == ""


def test_paper_scale_never_takes_generated_people(smoke_sysu):
    for attempt in (lambda: rk.presets.lpgat(smoke_sysu, "paper"), lambda: rk.load_data("sysu", scale="paper")):
        with pytest.raises(rk.ReidkitError, match="agreement"):
            attempt()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda e: e.vary(taau=0.1), "Did you mean 'tau'"),
        (lambda e: e.vary(tau=0), "tau cannot be 0"),
        (lambda e: e.vary(beta=float("nan")), "beta cannot be nan"),
        (lambda e: e.vary(epochs=1.5), "epochs cannot be 1.5"),
        (lambda e: e.vary(c3l_weight=-1), "c3l_weight cannot be -1"),
        (lambda e: e.vary(anchors="thermal"), "anchors cannot be"),
        (lambda e: e.vary(splits=[2]), "Unknown split"),
        (lambda e: e.without("graf"), "Did you mean 'graph'"),
        (lambda e: e.with_loss("x", rk.losses.cross_centre_contrast, tua=1), "Did you mean 'tau'"),
        (lambda e: e.with_loss("x", lambda features, margin: 0), "needs margin"),
        (lambda e: e.with_loss("spread", rk.losses.identity), "Name the component"),
        (lambda e: e.with_network(print), "torch module"),
        (lambda e: rk.presets.lpgat(e.data, "full"), "Unknown scale"),
        (lambda e: rk.train([e]), "dict from labels"),
        (lambda e: e.with_loss("accuracy", rk.losses.identity), "Name the component"),
        (lambda e: e.without(["graph"]), "Unknown component"),
        (lambda e: e.vary(lr=0.1), r"vary\(rate="),
        (lambda e: e.vary(learning_rate=0.1), r"vary\(rate="),
        (lambda e: e.vary(batch_size=8), "people_per_batch=P, images_per_person=K"),
        (lambda e: e.vary(num_pos=4), "images_per_person"),
        (lambda e: e.vary(img_w=128), "image_size"),
        (lambda e: e.vary(arch="resnet50"), "backbone"),
        (lambda e: e.vary(trial=1), "splits"),
        (lambda e: rk.check_loss({"a": e}, "graph"), "Experiment"),
        (lambda e: rk.check_loss(e, ["graph"]), "Unknown loss"),
    ],
)
def test_mistakes_are_named(change, message, lpgat):
    with pytest.raises(rk.ReidkitError, match=message):
        change(lpgat)


def test_changes_leave_the_original_alone_and_are_marked(lpgat):
    before = lpgat.settings
    changed = lpgat.vary(seed=4, epochs=7, random_erasing="true", beta=3).without("c3l")
    assert lpgat.settings == before and changed.switches == "no c3l, random erasing, epochs=7, beta=3.0"


def test_an_option_that_two_losses_share_goes_by_both_names(lpgat):
    twice = lpgat.with_loss("sharp", rk.losses.cross_centre_contrast, tau=0.05).vary(c3l_tau=0.3)
    assert (twice.settings["c3l_tau"], twice.settings["sharp_tau"]) == (0.3, 0.05)
    with pytest.raises(rk.ReidkitError, match="Did you mean c3l_tau or sharp_tau"):
        twice.vary(tau=1)


@pytest.mark.parametrize("method", rk.presets.__all__)
@pytest.mark.parametrize("data", [[], "sysu", None, Path("sysu")])
def test_a_preset_needs_a_data_set(method, data):
    with pytest.raises(rk.ReidkitError, match="load_data"):
        rk.presets.named(method)(data, "demo")


@pytest.mark.parametrize("seeds", [3, "012", None, [], [[0]], [-1], [0.5]])
def test_repeat_needs_a_list_of_seeds(seeds, lpgat):
    with pytest.raises(rk.ReidkitError, match=r"\[0, 1, 2\]"):
        rk.repeat(lpgat, seeds)


def test_repeat_takes_any_iterable_and_each_seed_once(lpgat):
    for seeds in ([0, 1, 1, 2], range(3), np.arange(3), iter((0, 1, 2))):
        rows = rk.repeat({"a": lpgat, "b": lpgat}, seeds)
        assert [each.recipe.seed for each in rows["b"]] == [0, 1, 2]


def namesakes(features, momentum=0.2, seed=5, width=7, weight=2.0):
    return features.embedding.mean()


@pytest.mark.parametrize(("name", "owner"), [("momentum", "recipe"), ("seed", "recipe"), ("width", "network")])
def test_a_name_that_two_owners_have_is_refused_and_each_has_its_own(name, owner, lpgat):
    mine = lpgat.with_loss("mine", lambda features, momentum=0.2, seed=5, width=7: 0)
    value = 0.5 if name == "momentum" else 9
    with pytest.raises(rk.ReidkitError, match=f"ambiguous.*{owner}_{name} or mine_{name}"):
        mine.vary(**{name: value})
    for setting in (f"{owner}_{name}", f"mine_{name}"):
        assert mine.vary(**{setting: value}).settings == mine.settings | {setting: value}
    assert mine.vary(**mine.settings).settings == mine.settings


def test_repeat_sets_the_runs_seed_and_not_a_components(lpgat):
    mine = lpgat.with_loss("mine", namesakes)
    (repeated,) = rk.repeat({"a": mine}, [3])["a"]
    assert (repeated.recipe.seed, repeated.settings["mine_seed"]) == (3, 5)
    assert repeated.changes == mine.changes


def test_an_option_called_weight_never_takes_the_name_of_its_losss_weight(lpgat):
    varied = lpgat.with_loss("a", namesakes).with_loss("b", namesakes).vary(a_weight=0.3, a_a_weight=4)
    assert (varied.losses["a"].weight, varied.losses["a"].loss.options["weight"]) == (0.3, 4)


@dataclass
class Margins:
    near: float = 0.1


def test_an_option_may_be_a_dataclass(lpgat):
    def loss(features, margins: Margins):
        return features.embedding.mean()

    assert lpgat.with_loss("mine", loss, margins=Margins(0.2)).settings["margins"] == Margins(0.2)


@pytest.mark.parametrize("method", ["dns", "pmt"])
def test_rate_shares_add_to_the_presets_own(method):
    preset = rk.presets.named(method)(rk.data.outline("sysu"), "paper")
    own = preset.recipe.rate_shares
    first = next(iter(own))
    assert preset.vary(rate_shares={"neck.": 2}).recipe.rate_shares == own | {"neck.": 2}
    assert preset.vary(rate_shares={first: 3}).recipe.rate_shares == own | {first: 3}
    assert preset.vary(rate_shares={}).recipe.rate_shares == {}


class Centres(torch.nn.Module):
    def __init__(self, people, width):
        super().__init__()
        self.centres = torch.nn.Parameter(torch.zeros(people, width))

    def forward(self, features):
        return (features.parts() - self.centres[features.labels]).square().mean()


def test_a_modules_weights_are_trained_and_stored_and_the_users_copy_is_untouched(lpgat, train_one):
    module = Centres(13, 512)
    by_class, by_instance = (train_one(lpgat.with_loss("centres", loss)).weights() for loss in (Centres, module))
    assert by_class["losses.of_centres.centres"].any() and not module.centres.any()
    torch.testing.assert_close(by_class, by_instance, rtol=0, atol=0)


def by_position(features):
    visible, infrared = features.embedding.chunk(2)
    return (visible - infrared).square().sum(1).mean()


def unguarded(features):
    visible, infrared = (features.embedding[rows] for rows in features.pairs())
    return (visible - infrared).square().sum(1).sqrt().mean()


def detached(features):
    return features.embedding.detach().mean()


def brittle(features):
    return (features.embedding - features.embedding.bfloat16()).abs().sum()


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (by_position, "shuffled batch: the value depends on the order"),
        (unguarded, "duplicate images: the value or gradient is not finite"),
        (detached, "no gradient reaches"),
        (brittle, "reduced precision: rounding"),
        (lambda features: features.embedding.mean(1), "holds one number"),
    ],
)
def test_the_loss_check_finds_common_faults(loss, message, lpgat):
    with pytest.raises(rk.ReidkitError, match=message):
        rk.check_loss(lpgat.with_loss("mine", loss), "mine")


def test_every_packaged_loss_passes_the_loss_check(lpgat, cminfonet, agw):
    for experiment in (lpgat.with_loss("gat", rk.losses.SingleGraph), cminfonet, agw):
        for name in experiment.losses:
            assert len(rk.check_loss(experiment, name)) == 4


class Subclass(rk.models.StripeNet):
    def __init__(self, people, **options):
        super().__init__(people, **options)


class Unpretrained(rk.models.StripeNet):
    def __init__(self, people):
        super().__init__(people, backbone="tiny")


def test_a_swapped_network_keeps_the_presets_options_or_is_refused(lpgat):
    passing_on = lpgat.with_network(Subclass)
    assert passing_on.network.options == lpgat.network.options and passing_on.switches == "network=Subclass"
    with pytest.raises(rk.ReidkitError, match="would lose these options of StripeNet: backbone"):
        lpgat.with_network(Unpretrained)


def test_a_mark_survives_another_loss_with_the_same_option(lpgat):
    assert lpgat.vary(tau=0.05).with_loss("more", rk.losses.cross_centre_contrast).changes["c3l_tau"] == 0.05


def test_a_chosen_split_is_the_one_trained():
    assert rk.presets.lpgat(rk.data.outline("regdb").with_split(3), "paper").splits == (3,)


def test_the_warm_up_and_the_drops_move_with_the_epochs_unless_given():
    def marks(experiment):
        return experiment.recipe.warmup_epochs, experiment.recipe.decay_epochs

    full = rk.presets.cminfonet(rk.data.outline("sysu"), "paper")
    assert marks(full.vary(epochs=60)) == marks(full.vary(epochs=1).vary(epochs=60)) == (5, (10, 25))
    assert marks(full.vary(epochs=0)) == marks(full.vary(epochs=60).search_stage()) == (10, (20, 50))
    assert (
        marks(full.vary(epochs=60, decay_epochs=[40]))
        == marks(full.vary(decay_epochs=[40]).vary(epochs=60))
        == (5, (40,))
    )
    assert marks(full.vary(epochs=60, decay_epochs=[40]).vary(epochs=30))[1] == (20,)
    assert full.vary(epochs=60).changes == {"epochs": 60}
    assert full.vary(epochs=60, decay_epochs=[20, 50]).changes == {"epochs": 60, "decay_epochs": [20, 50]}


class Unrelated(torch.nn.Module):
    def __init__(self, people, stripes, width=768, padding=1):
        super().__init__()


def test_no_setting_is_inherited_or_applied_twice(lpgat):
    swapped = lpgat.with_network(Unrelated)
    assert swapped.network.options == {"stripes": 6, "width": 768, "padding": 1}
    varied = swapped.vary(recipe_padding=4, network_padding=2)
    assert (varied.recipe.padding, varied.network.options["padding"]) == (4, 2)
    assert swapped.vary(recipe_padding=4).network.options["padding"] == 1


def cross_centre_contrast(features):
    return features.embedding.mean()


def test_changes_are_data_and_miss_nothing(lpgat, cminfonet):
    assert lpgat.vary(seed=3, precision="float32", tau=0.2).changes == {}
    assert lpgat.vary(graph_weight=0, beta=5).changes == lpgat.without("graph").changes == {"graph": None}
    assert lpgat.with_loss("c3l", cross_centre_contrast, 0.5).changes == {"c3l": "cross_centre_contrast"}
    assert lpgat.with_loss("gat", rk.losses.SingleGraph, 0.4).changes == {
        "gat": "rk.losses.SingleGraph",
        "gat_weight": 0.4,
    }
    changes = {"saliency": False, "main": "single", "similarity": "js", "flip_test": True}
    assert cminfonet.vary(**changes).changes == changes


def test_agw_has_its_authors_arithmetic_except_in_the_demo_which_it_would_collapse():
    sysu = rk.data.outline("sysu")
    assert [rk.presets.agw(sysu, scale).settings["agw_arithmetic"] for scale in ("paper", "demo")] == [True, False]


def test_pooled_scale_reaches_cminfonets_search_and_must_be_positive():
    demo = rk.presets.cminfonet(rk.data.outline("sysu"), "demo")
    assert demo.vary(pooled_scale=0.6).search_stage().settings["pooled_scale"] == 0.6
    with pytest.raises(rk.ReidkitError, match="pooled_scale"):
        demo.vary(pooled_scale=0)


def test_cminfonets_distances_are_shortened_in_the_demo_alone():
    sysu = rk.data.outline("sysu")
    scales = [rk.presets.cminfonet(sysu, scale).settings["pooled_scale"] for scale in ("smoke", "demo", "paper")]
    assert scales == [1, 0.35, 1]


@pytest.mark.parametrize(
    ("method", "epochs"),
    [("lpgat", 12), ("cminfonet", 25), ("agw", 25), ("caj", 25), ("deen", 25), ("dns", 25), ("pmt", 8)],
)
def test_the_short_scale_changes_only_the_schedule(method, epochs):
    short, paper = (rk.presets.named(method)(rk.data.outline("sysu"), scale) for scale in ("short", "paper"))
    differing = {name for name, value in paper.settings.items() if short.settings[name] != value}
    assert differing <= {"epochs", "decay_epochs", "search_epochs"} and short.recipe.epochs == epochs
    assert short.changes == {} and short.scale == "short"
    assert short.settings.get("decay_epochs", ())[:1] == {"lpgat": (6,), "dns": (), "pmt": ()}.get(method, (20,))
    assert short.settings.get("search_epochs") == (2 if method == "cminfonet" else None)
