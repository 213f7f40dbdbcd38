"""`make pin`: after a change to the package's code, records which runs stay current.

Code whose pinned results are as before goes into revisions.json under its old digest, so no key moves. Changed results
are refused, unless you name the code whose numbers you meant to change, by its name in that file:
`make pin NEW="rk.losses.identity"`. Five names there are whole stages: "loop", "search loop", "fine-tuning", "features"
(from a file to its test features) and "scores" (from a file to a score).
"""

import importlib
import json
import pkgutil
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import torch
from PIL import Image

import reidkit as rk
from reidkit.experiment import Experiment, Recipe
from reidkit.presets.gate_search import trainer_class
from reidkit.workbench.fingerprint import fingerprint, libraries, revisions
from reidkit.workbench.fingerprint.values import Walk
from reidkit.workbench.hardware.device import noise_images, training_on
from reidkit.workbench.identity.behaviour import CPU, Behaviour, PortableMasks, differences, embedding_witness
from reidkit.workbench.identity.fine_tuning import inherited
from reidkit.workbench.identity.key import embedding_code, keyed_parts, loop_code
from reidkit.workbench.jobs.job import Job
from reidkit.workbench.runs import stored_scores
from reidkit.workbench.scoring.embedding import Embedder, embed_pixels

PINNED = Path(__file__).with_name("pinned.json")
VERSIONS = {
    **{"annotated-types": "0.9.0", "beautifulsoup4": "4.15.0", "filelock": "4.7.0", "huggingface_hub": "2.9.0"},
    **{"platformdirs": "4.16.0", "pooch": "1.9.0", "safetensors": "0.8.0", "scipy": "1.17.1", "tqdm": "4.70.2"},
}


def experiments():
    """Every preset, and the variants that reach what the presets do not, on a set that needs no files."""
    sysu = rk.data.outline("sysu")
    rows = np.arange(160)
    train = replace(sysu.train[:160], person=rows // 2 % 10, infrared=rows % 2 == 1)
    data = replace(sysu, all_splits={1: (train, sysu.test)})
    found = {name: getattr(rk.presets, name)(data, "smoke") for name in rk.presets.__all__}
    lpgat, cminfonet = found["lpgat"], found["cminfonet"]
    switched = {"channel_augmentation": True, "random_erasing": True, "absolute": True, "anchors": "both"}
    return found | {
        "search": cminfonet.search_stage(),
        "lpgat's switches": lpgat.with_loss("gat", rk.losses.SingleGraph).vary(**switched, shared_from=3),
        "cminfonet's switches": cminfonet.with_loss("wrt", rk.losses.weighted_triplet).vary(similarity="js"),
    }


def key_of(experiment):
    return Job.of(experiment, Path()).key


def results_of(experiment):
    """Each loss at each of four steps, and the trained network's features, in float32."""
    with training_on(CPU), PortableMasks():
        size = experiment.recipe.image_size
        trainer = trainer_class(experiment)(experiment, noise_images(size, CPU), CPU, torch.float32)
        logs = torch.stack(list(trainer.steps()))[:, :-1].flatten().tolist()  # accuracy jumps with rounding
        (features,) = embedding_witness(trainer.network, size).values()
    return [float(f"{value:.6g}") for value in (*logs, *features)]


def witness_of(experiment):
    def rounded(answer):
        return answer if isinstance(answer, str) else [float(f"{value:.7g}") for value in answer]

    return {name: rounded(answer) for name, answer in Behaviour(experiment, thorough=False).witness.items() if answer}


def agree(results, pinned):
    """Rounding grows over four steps, and differs between processors."""
    return len(results) == len(pinned) and np.allclose(results, pinned, rtol=1e-3, atol=1e-3)


def embedding_results():
    """The features of made-up image files, by way of decoding, resizing, flipping and simulated infrared."""
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{number}.png") for number in range(4)]
        for file in files:
            Image.fromarray(random.integers(256, size=(20, 9, 3), dtype=np.uint8)).save(file)
        pixels = np.stack([rk.data.prepare(file, (12, 6)) for file in files])

    class Projection(torch.nn.Module):
        def forward(self, visible, infrared):
            rows = torch.cat([visible, 2 * infrared]).flatten(1)
            return rk.Features(rows @ torch.arange(216.0 * 2).sin().view(216, 2))

    infrared = np.array([True, False, False, True])
    ways = [(False, False), (True, False), (False, True)]
    return np.ravel([embed_pixels(Projection(), pixels, infrared, *way) for way in ways]).tolist()


def scoring_results():
    """The scores of made-up features under each benchmark's protocols, ranked in each of the three ways."""
    results = embedding_results()
    for name in ("sysu", "regdb", "llcm"):
        dataset = rk.load_data(name, scale="smoke")
        random = np.random.default_rng(0)
        _, person = np.unique(dataset.test.person, return_inverse=True)
        features = random.random((person.max() + 1, 8))[person] + random.random((len(person), 8))
        for protocol in dataset.protocols:
            trials = rk.scoring.trials_of(dataset, protocol)
            for way in ({}, {"rank_by": "dot"}, {"rerank": True}):
                scores = rk.scoring.score_protocol(features, dataset.test, trials, **way)
                results += [scores[metric] for metric in ("R1", "mAP", "mINP")]
    return results


def fine_tuning_results(found):
    """How many weights and values a network takes from a parent that had more identities."""
    results = []
    for name, without in (("lpgat", ()), ("cminfonet", ()), ("cminfonet", ("neck",)), ("pmt", ())):
        experiment = found[name]
        weights = rk.training.Model(experiment, 12).network.state_dict()
        taken = inherited(experiment, SimpleNamespace(key="parent", without=without), weights, 10)
        unchanged = [torch.equal(value, weights[name]) for name, value in taken.items()]
        results += [sum(unchanged), sum(value.numel() for value in taken.values()) % 97]
    return results


def stage_results(found):
    """The results of the code that no preset's training reaches, by its name in revisions.json."""
    return {"features": embedding_results(), "scores": scoring_results(), "fine-tuning": fine_tuning_results(found)}


def reachable(found):
    """The package's functions and classes that a preset, or a user's loss, module or network, may name."""
    code = {"rk.Features": rk.Features, "rk.ReidkitError": rk.ReidkitError}
    code |= {"Experiment": Experiment, "Recipe": Recipe, "Embedder": Embedder}
    code |= {f"rk.data.{name}": getattr(rk.data, name) for name in ("Dataset", "Images", "as_pixels", "pixels")}
    code |= {f"rk.training.{name}": getattr(rk.training, name) for name in rk.training.__all__}
    for package in ("augmentations", "losses", "metrics", "models"):
        top = getattr(rk, package)
        files = pkgutil.iter_modules(getattr(top, "__path__", []), f"{top.__name__}.")
        for module in (top, *(importlib.import_module(file.name) for file in files)):
            for name, value in vars(module).items():
                is_its_own = callable(value) and getattr(value, "__module__", None) == module.__name__
                if is_its_own and not name.startswith("_"):
                    assert code.setdefault(f"rk.{package}.{name}", value) is value, f"{package} has two of {name}"
    for experiment in found.values():
        code |= {part.public_name: part.maker for part in keyed_parts(experiment).values() if part.is_packaged}
    return code


def digests(found):
    """By name, a function that gives today's digest of that code, before the table of revisions is consulted for it."""

    def digest(code, name):
        return Walk(None).unrevised(code, name)

    def scores():
        with mock.patch.object(stored_scores, "counts_as", lambda digest: digest):
            return stored_scores.scoring_code()

    return {name: partial(digest, code, name) for name, code in reachable(found).items()} | {
        "loop": lambda: loop_code(found["lpgat"]).unrevised,
        "search loop": lambda: loop_code(found["search"]).unrevised,
        "features": lambda: embedding_code().unrevised,
        "scores": scores,
        "fine-tuning": lambda: fingerprint(inherited).unrevised,
    }


@contextmanager
def fixed_versions():
    """A digest holds the versions of the libraries that its code uses. With these, the table is the same everywhere."""
    libraries.with_version.cache_clear()
    with mock.patch.object(libraries, "version", lambda name: VERSIONS.get(name, "")):
        yield
    libraries.with_version.cache_clear()


def revised(table, current):
    """The table with today's digests. Each depends on what the code that it calls counts as, so this takes rounds."""
    earlier = {name: entry for name, entry in table.items() if name in current}
    table = dict(earlier)
    for _ in range(20):
        before = dict(table)
        for name, digest in current.items():
            use(table)
            now = digest()
            table[name] = earlier.get(name, {"now": now, "counts_as": now}) | {"now": now}
        if table == before:
            return dict(sorted(table.items()))
    sys.exit(f"The digests of {[name for name in table if table[name] != before[name]]} never settle.")


def use(table):
    revisions.ENTRIES.clear()
    revisions.ENTRIES.update({digest: entry for entry in table.values() for digest in entry.values()})


def main(new_numbers):
    found = experiments()
    pinned = json.loads(PINNED.read_text())
    results = {name: results_of(experiment) for name, experiment in found.items()} | stage_results(found)
    moved = [name for name in results if name in pinned and not agree(results[name], pinned[name]["results"])]
    if moved and not new_numbers:
        sys.exit(f"The results of {', '.join(moved)} have changed. If that is meant, name the code in NEW.")

    table = json.loads(revisions.TABLE.read_text())
    current = digests(found)
    if gone := table.keys() - current.keys():
        print(f"Gone from the package: {', '.join(sorted(gone))}. If one was renamed, rename it in the table first.")
    with fixed_versions():
        table = revised({name: entry for name, entry in table.items() if not name.endswith(new_numbers)}, current)

    entries = {}
    for name in results:
        key = key_of(found[name]) if name in found else revisions.counts_as(current[name]())[:16]
        witness = witness_of(found[name]) if name in found else {}
        entries[name] = {"key": key, "results": results[name], "witness": witness}
        if name not in pinned:
            continue
        if key != pinned[name]["key"]:
            print(f"The key of {name} has moved. Say in the changelog that its results are computed again.")
        elif name in moved:
            sys.exit(f"{name} would give other results under the same key. Name more code in NEW.")
        elif differing := differences(pinned[name]["witness"], witness):
            sys.exit(f"The witness of {name} has changed ({', '.join(differing)}). Give a new question a new name.")
        else:
            entries[name] = pinned[name] | {"witness": witness | pinned[name]["witness"]}
    revisions.TABLE.write_text(one_a_line(table))
    PINNED.write_text(one_a_line(entries))


def one_a_line(entries):
    return "{\n" + ",\n".join(f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in entries.items()) + "\n}\n"


if __name__ == "__main__":
    main(tuple(sys.argv[1:]))
