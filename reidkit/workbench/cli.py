"""The `reidkit` command. Each command imports what it needs when it runs, so that `--help` answers at once."""

import json
import signal
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import reidkit as rk
from reidkit.errors import ReidkitError, unknown
from reidkit.experiment.scale import SCALES

MODALITIES = ("visible", "infrared")


def reproduce(options: Namespace) -> None:
    """Run notebooks through papermill, and write their tables and figures."""
    from reidkit.workbench.jobs.dispatch import Placement
    from reidkit.workbench.notebook import reproduce as batch

    if options.no_wait and not options.slurm:
        raise ReidkitError("--no-wait goes with --slurm.")
    given = [(name, getattr(options, name)) for name in ("scale", "data") if getattr(options, name)] + options.p
    if len(dict(given)) < len(given):
        raise ReidkitError("A parameter was given twice. Give each once, and several values as a list: '[1, 2]'.")
    placement = Placement(
        options.gpus, options.workers, options.slurm, options.accelerate, options.monitor_every, options.tensorboard
    )
    placement.hide_other_gpus()
    failures = batch.reproduce(
        options.names, dict(given), placement, options.dry_run, not options.no_wait, options.reuse_other_code
    )
    if failures:
        sys.exit(batch.describe_failures(failures))


def check(options: Namespace) -> None:
    """Find, count and validate a data set."""
    findings = rk.data.check(options.set, options.path)
    print(findings)
    if findings.problems:
        sys.exit(1)


def doctor(options: Namespace) -> None:
    """Say whether this machine can do the work, and how fast. It needs no data set."""
    from reidkit.workbench.doctor import examine, in_words

    report = examine()
    print(json.dumps(report, indent=1) if options.json else in_words(report))
    if report["problems"]:
        sys.exit(1)


def score(options: Namespace) -> None:
    """Score the `features` and `paths` in an .npz file."""
    from reidkit.workbench.scoring.scores import read_features

    rules = {name: value for name, value in vars(options).items() if name not in ("command", "file", "json")}
    scores = rk.score(*read_features(options.file), **rules)
    if options.json:
        print(json.dumps(scores))
    else:
        how = ", re-ranked" * options.rerank + ", by dot product" * (scores["rank_by"] == "dot")
        print("{data}, {protocol}, {draw} draw, trials: {trials}".format(**scores) + how)
        print("Queries scored: {scored}, dropped: {dropped}".format(**scores))
        print("  ".join(f"{name} {value:.2f}" for name, value in scores.items() if type(value) is float))
    if scores["note"]:
        print(scores["note"], file=sys.stderr if options.json else sys.stdout)


def search(options: Namespace) -> None:
    """Rank your own crops with a trained run."""
    print(rk.search(**{name: value for name, value in vars(options).items() if name != "command"}))


def import_checkpoint(options: Namespace) -> None:
    """Make a run of a file that the authors' code for AGW, CAJ, DEEN, DNS or PMT saved."""
    name, _, path = (options.data, "", "") if Path(options.data).is_file() else options.data.partition("=")
    data = rk.load_data(name, path or None)
    run = rk.import_checkpoint(options.file, options.method, data, options.split)
    print(f"Imported as run {run.key}: {options.method}, trained on {run.record['data']}, split {run.record['split']}.")


def export(options: Namespace) -> None:
    """Write a run as a .pt2 or .onnx file that needs no reidkit, with a model card."""
    run = rk.open_run(options.run)
    if options.label is not None and options.label not in run.rows:
        raise unknown(f"row of run {run.key}:", options.label, map(str, run.rows))
    path = rk.export(run if options.label is None else run.rows[options.label], options.file)
    print(f"Wrote {path}, checked against rk.embed, and its model card, {path}.md")


def init(options: Namespace) -> None:
    """Copy the notebooks out of the installed package. Existing files are kept."""
    from reidkit.workbench.notebook import library

    written, differing = library.init(options.folder, options.minimal, options.refresh)
    for path, kept in differing.items():
        print(
            f"Kept your {path}"
            + (f" as {kept}." if kept != path else ". --refresh moves it aside for the packaged one.")
        )
    command = f"reidkit reproduce {library.TEMPLATE * options.minimal}".strip()
    print(f"Notebooks copied: {len(written)}. Next, in {options.folder}: `{command}` or `jupyter lab`.")


def list_runs(_: Namespace) -> None:
    """List the stored runs."""
    runs = rk.list_runs()
    print("There are no runs yet." if runs.empty else runs.astype(object).fillna("").to_string(index=False))


def diff_runs(options: Namespace) -> None:
    """Show how two runs differ."""
    from difflib import unified_diff

    differences = rk.diff_runs(options.first, options.second)
    for name, (first, second) in differences.iterrows():
        if name.startswith("source."):
            print(*unified_diff(first.splitlines(), second.splitlines(), name, name, lineterm=""), sep="\n")
        else:
            print(f"{name}: {first} -> {second}")
    if differences.empty:
        print("They do not differ.")


def remove_runs(options: Namespace) -> None:
    """Delete runs for good."""
    for key in options.keys:
        print(f"Removed {rk.remove_run(key)}")


def parser() -> ArgumentParser:
    top = ArgumentParser(prog="reidkit", description="Visible-infrared person re-identification: LPGAT and CMInfoNet.")
    top.add_argument("--version", action="version", version=rk.__version__)
    commands = top.add_subparsers(required=True, metavar="COMMAND")

    def command(function: Callable[[Namespace], None], name: str = "", group: Any = commands) -> Callable[..., object]:
        sub = group.add_parser(name or function.__name__, help=function.__doc__, description=function.__doc__)
        sub.set_defaults(command=function)
        return sub.add_argument

    add = command(reproduce)
    add("names", nargs="*", metavar="NAME", help="all, a folder or a prefix (lpgat/table3); default: the two headlines")
    add("--scale", choices=SCALES, help="default: demo")
    add("--data", action="append", metavar="SET[=PATH]", help="a set's folder, or a stand-in: ward-ir, a .csv file")
    add("-p", nargs=2, action="append", default=[], metavar=("KEY", "VALUE"), help="a notebook parameter")
    add("--gpus", metavar="0,1", help="keep one run on each of these GPUs; 0,0 keeps two on one")
    add("--workers", type=int, metavar="N", help="train in N CPU processes")
    add("--slurm", action="store_true", help="submit the runs, with [slurm] from reidkit.toml, and wait for them")
    add("--no-wait", action="store_true", help="with --slurm: submit and return")
    add("--accelerate", metavar="MODE", help="auto (the default), none, graph, compile or compile+graph")
    add("--monitor-every", type=int, metavar="N", help="log test scores every N epochs; they select nothing")
    add("--tensorboard", action="store_true", help="write each epoch to outputs/tensorboard")
    add("--reuse-other-code", action="store_true", help="accept stored runs whose code has changed since")
    add("--dry-run", action="store_true", help="list the distinct runs, steps, disk and time; needs no data set")

    add = command(check)
    add("set", metavar="SET", help="sysu, regdb, llcm, market, ward-ir, ..., or a .csv file")
    add("path", nargs="?", metavar="PATH", help="any folder that encloses it; default: from reidkit.toml")

    command(doctor)("--json", action="store_true", help="print a report to attach to a bug")

    add = command(score)
    add("file", type=Path, metavar="FILE.npz")
    add("--dataset", required=True, help="sysu, regdb, llcm, market, ..., or a .csv file")
    add("--protocol", help="all-single, visible-to-infrared, standard, ...")
    add("--draw", default="community", help="SYSU-MM01's galleries: community (default) or official")
    add("--permutations", metavar="FILE", help="rand_perm_cam.mat, or 'download', for the official draw")
    add("--rerank", action="store_true", help="k-reciprocal re-ranking")
    add("--rank-by", default="cosine", choices=("cosine", "dot"), help="default: cosine")
    add("--json", action="store_true", help="print every figure, trial by trial too, as JSON")

    add = command(search)
    add("--run", required=True, help="a run's key, or the start of it")
    for side in ("query", "gallery"):
        add(f"--{side}", required=True, type=Path, metavar="DIR")
        add(f"--{side}-modality", required=True, choices=MODALITIES)
    add("--out", required=True, type=Path, metavar="DIR", help="for matches.csv and the contact sheets")
    add("--top", type=int, default=10, help="matches for each query; default: 10")
    add("--pairs", type=Path, metavar="FILE.csv", help="labelled pairs, to set a threshold for 'no match'")
    add("--false-match-rate", type=float, default=0.01, metavar="RATE", help="default: 0.01")

    add = command(import_checkpoint, "import")
    add("file", type=Path, metavar="FILE")
    add("method", metavar="METHOD", help="agw, caj, deen, dns or pmt")
    add("--data", required=True, metavar="SET[=PATH]", help="the set that it was trained on; you need not have it")
    add("--split", type=int, metavar="N", help="for RegDB: the split that it was trained on")

    add = command(export)
    add("run", metavar="RUN", help="a run's key, or the start of it")
    add("file", type=Path, metavar="FILE", help="model.pt2 or model.onnx")
    add("--label", help="test as this row of the run was, mirror included; default: as its method is")

    add = command(init)
    add("folder", type=Path, metavar="DIR")
    add("--minimal", action="store_true", help="copy only start/your_paper, the template for a paper of your own")
    add("--refresh", action="store_true", help="replace notebooks that differ, keeping yours in DIR/earlier-notebooks")

    runs = commands.add_parser("runs", help="List, compare or remove stored runs.").add_subparsers(required=True)
    command(list_runs, "list", runs)
    add = command(diff_runs, "diff", runs)
    add("first", metavar="RUN")
    add("second", metavar="RUN")
    command(remove_runs, "remove", runs)("keys", nargs="+", metavar="RUN")
    return top


def main(arguments: Sequence[str] | None = None) -> None:
    options = parser().parse_args(arguments)
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that workers and kernels are stopped too
    try:
        options.command(options)
    except ReidkitError as error:
        sys.exit(f"reidkit: {error}")
    except KeyboardInterrupt:
        print("\nreidkit: stopped. The same command goes on from here, and Slurm jobs keep running.", file=sys.stderr)
        sys.exit(130)
    finally:
        signal.signal(signal.SIGTERM, previous)
