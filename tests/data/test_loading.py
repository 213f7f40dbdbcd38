import pickle

import numpy as np
import pytest

from reidkit.errors import ReidkitError
from reidkit.workbench.data import SETS, check, digest, how_to_obtain, load_data, location, outline, pixels
from reidkit.workbench.scoring import trials_of


def test_paper_scale_never_falls_back_to_generated_people():
    with pytest.raises(ReidkitError) as error:
        load_data("sysu", scale="paper")
    assert how_to_obtain("sysu") in str(error.value)


def test_mistyped_names_get_a_suggestion():
    with pytest.raises(ReidkitError, match="Did you mean 'regdb'"):
        load_data("regbd")
    with pytest.raises(ReidkitError, match="Did you mean 'demo'"):
        load_data("regdb", scale="demmo")


def test_a_configured_location_is_used_except_by_smoke_and_generated_names(tree, configure):
    root = tree("partial-ilids", "sets/ilids")
    configure("[data]\npartial-ilids = 'sets'")
    assert load_data("partial-ilids").test.root == check("partial-ilids").location == root
    assert load_data("partial-ilids", scale="smoke").test.root != root
    assert load_data("generated-partial-ilids").test.root != root


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[data]\nsysu = 'gone'", "does not exist"),
        ("[data]\nsysuu = 'x'", "Did you mean 'sysu'"),
        ("[data]\nsysu = 3", "takes lines such as"),
        ("[data]\nsysu = ''", "takes lines such as"),
        ("data = 'x'", "takes lines such as"),
    ],
)
def test_a_faulty_location_is_an_error_and_not_a_fallback(configure, text, message):
    configure(text)
    with pytest.raises(ReidkitError, match=message):
        load_data("sysu")


@pytest.mark.parametrize("key", ["ward", "ward-ir"])
def test_both_ward_sets_share_a_location(configure, tmp_path, key):
    configure(f"[data]\n{key} = 'photos'")
    assert location("ward") == location("ward-ir") == tmp_path / "photos"


def test_a_dataset_pickles_and_prints_briefly(essence):
    data = load_data("regdb", scale="smoke").with_split(3)
    copy = pickle.loads(pickle.dumps(data))
    assert (copy.split, essence(copy)) == (3, essence(data))
    assert len(repr(data)) < 200
    with pytest.raises(ReidkitError, match="no split 0"):
        data.with_split(0)


@pytest.mark.parametrize("name", ["sysu", "regdb", "llcm", "market"])
def test_held_out_people_are_a_fifth_of_each_split_s_training_people(name):
    data = load_data(name, scale="smoke")
    for split in data.splits:
        whole, held = data.with_split(split), data.held_out().with_split(split)
        assert sorted([*held.train.paths, *held.test.paths]) == sorted(whole.train.paths)
        assert not np.intersect1d(held.train.person, held.test.person).size
        assert len(held.test.people) == -(-len(whole.train.people) // 5)
    trials = trials_of(held, "standard")
    assert (held.protocols, trials.dropped()) == (("standard",), 0)
    assert held.test.infrared[trials.queries].all() == (name != "market")
    assert (held.label, held.population) == (f"generated-{name}-held-out", data.population)
    assert held.held_out() is held


def test_a_test_only_set_has_nobody_to_hold_out():
    with pytest.raises(ReidkitError, match="at least 6 training identities"):
        load_data("partial-reid", scale="smoke").held_out()


def test_outlines_have_the_published_training_counts_and_distinct_digests():
    sysu, regdb = outline("sysu").train, outline("regdb")
    assert (len(sysu.people), (~sysu.infrared).sum(), sysu.infrared.sum()) == (395, 22258, 11909)
    assert len(sysu[sysu.infrared].people) == len(sysu[~sysu.infrared].people) == 395
    assert len({digest(regdb.with_split(split).train) for split in regdb.splits}) == 10
    assert [len(outline(name).train) for name in SETS] == [34167, 4120, 30921, 12936, 15618, 0, 0, 0, 2391, 2391]
    with pytest.raises(ReidkitError, match="Only the names"):
        pixels(sysu, (8, 4))
