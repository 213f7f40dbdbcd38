"""`make pin`: after a change to the package's code, records which runs stay current.

Code whose pinned results are as before goes into revisions.json under its old digest, so no key moves. Changed results
are refused, unless you name the code whose numbers you meant to change, or "loop": `make pin NEW="rk.losses.identity"`.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

import reidkit as rk
from reidkit.presets.gate_search import trainer_class
from reidkit.workbench.fingerprint import revisions
from reidkit.workbench.fingerprint.values import Walk
from reidkit.workbench.hardware.device import noise_images, training_on
from reidkit.workbench.identity.behaviour import CPU, Behaviour, PortableMasks, differences, embedding_witness
from reidkit.workbench.identity.key import keyed_parts, loop_code
from reidkit.workbench.jobs.job import Job

PINNED = Path(__file__).with_name("pinned.json")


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
        logs = torch.stack(list(trainer.steps())).flatten().tolist()
        (features,) = embedding_witness(trainer.network, size).values()
    return [float(f"{value:.6g}") for value in (*logs, *features)]


def witness_of(experiment):
    def rounded(answer):
        return answer if isinstance(answer, str) else [float(f"{value:.7g}") for value in answer]

    return {name: rounded(answer) for name, answer in Behaviour(experiment, thorough=False).witness.items() if answer}


def agree(results, pinned):
    """Rounding grows over four steps, and differs between processors."""
    return len(results) == len(pinned) and np.allclose(results, pinned, rtol=1e-3, atol=1e-3)


def digests(found):
    """Today's digest of each piece of code that a key or a user's code may name. It is the table's, if it is there."""
    public = {f"rk.{m.__name__.split('.')[1]}.{n}": getattr(m, n) for m in (rk.losses, rk.models) for n in m.__all__}
    used = {
        part.public_name: part.maker for e in found.values() for part in keyed_parts(e).values() if part.is_packaged
    }
    for name, code in ({"rk.Features": rk.Features} | public | used).items():
        yield name, lambda code=code, name=name: Walk(None).describe(code, name)
    yield "loop", lambda: loop_code(found["lpgat"]).digest
    yield "search loop", lambda: loop_code(found["search"]).digest


def main(new_numbers):
    found, pinned = experiments(), json.loads(PINNED.read_text()) if PINNED.exists() else {}
    results = {name: results_of(experiment) for name, experiment in found.items()}
    moved = [name for name in pinned.keys() & results if not agree(results[name], pinned[name]["results"])]
    if moved and not new_numbers:
        sys.exit(f"The results of {', '.join(moved)} have changed. If that is meant, name the code in NEW.")
    table, current = json.loads(revisions.TABLE.read_text()), dict(digests(found))
    table = {n: e for n, e in table.items() if n in current and not any(n.endswith(new) for new in new_numbers)}
    for _ in range(5):  # a digest depends on what the code that it calls counts as
        for name, digest in current.items():
            revisions.EARLIER = {e["now"]: e["counts_as"] for n, e in table.items() if n != name}
            now = digest()
            table[name] = {"now": now, "counts_as": table.get(name, {}).get("counts_as", now)}
    revisions.EARLIER = {entry["now"]: entry["counts_as"] for entry in table.values()}
    keys = {name: key_of(experiment) for name, experiment in found.items()}
    if stale := [name for name in moved if keys[name] == pinned[name]["key"]]:
        sys.exit(f"{', '.join(stale)} would give other results under the same key. Name more code in NEW.")
    witnesses = {name: witness_of(experiment) for name, experiment in found.items()}
    for name in pinned.keys() & keys:
        if keys[name] != pinned[name]["key"]:
            print(f"The key of {name} has moved. Say in the changelog that its runs train again.")
        elif differing := differences(pinned[name]["witness"], witnesses[name]):
            sys.exit(f"The witness of {name} has changed ({', '.join(differing)}). Give a new question a new name.")
        else:
            results[name], witnesses[name] = pinned[name]["results"], witnesses[name] | pinned[name]["witness"]
    revisions.TABLE.write_text(one_a_line(table))
    PINNED.write_text(one_a_line({n: {"key": keys[n], "results": results[n], "witness": witnesses[n]} for n in found}))


def one_a_line(entries):
    return "{\n" + ",\n".join(f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in entries.items()) + "\n}\n"


if __name__ == "__main__":
    main(sys.argv[1:])
