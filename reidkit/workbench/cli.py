"""The `reidkit` command. Each command imports what it needs when it runs, so that `--help` answers at once."""

import io
import json
import signal
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from difflib import unified_diff
from pathlib import Path
from typing import Any

import reidkit as rk
from reidkit.errors import ReidkitError, check_known


def reproduce(scale: str | None, data: list[str] | None, given: list[Any], **options: Any) -> None:
    """Run notebooks through papermill, and write their tables and figures."""
    from .notebook import reproduce as batch

    pairs = [pair for pair in [("scale", scale), ("data", data)] if pair[1]] + given
    if len(dict(pairs)) < len(pairs):
        raise ReidkitError("A parameter was given twice. Give each once, and several values as a list: '[1, 2]'.")
    failures = batch.reproduce(dict(pairs), **options)
    if failures:
        sys.exit(batch.describe_failures(failures))


def check(name: str, path: str | None) -> None:
    """Find, count and validate a data set."""
    findings = rk.data.check(name, path)
    print(findings)
    if findings.problems:
        sys.exit(1)


def doctor(as_json: bool) -> None:
    """Say whether this machine can do the work, and how fast. It needs no data set."""
    from .doctor import examine, in_words

    report = examine()
    print(json.dumps(report, indent=1) if as_json else in_words(report))
    if report["problems"]:
        sys.exit(1)


def score(file: Path, as_json: bool, **rules: Any) -> None:
    """Score the `features` and `paths` in an .npz file."""
    from .scoring.scores import read_features

    scores = rk.score(*read_features(file), **rules)
    if as_json:
        print(json.dumps(scores))
    else:
        heading = "{data}, {protocol}, {draw} draw, trials: {trials}"
        if rules["rerank"]:
            heading += ", re-ranked"
        if scores["rank_by"] == "dot":
            heading += ", by dot product"
        print(heading.format(**scores))
        print("Queries scored: {scored}, dropped: {dropped}".format(**scores))
        print("  ".join(f"{name} {value:.2f}" for name, value in scores.items() if type(value) is float))
    if scores["note"]:
        print(scores["note"], file=sys.stderr if as_json else sys.stdout)


def search(**options: Any) -> None:
    """Rank your own crops with a trained run."""
    print(rk.search(**options))


def import_checkpoint(file: Path, method: str, data: str, split: int | None) -> None:
    """Make a run of a file that the authors' code for AGW, CAJ, DEEN, DNS or PMT saved."""
    name, _, path = data.partition("=")
    dataset = rk.load_data(data) if Path(data).is_file() else rk.load_data(name, path or None)
    run = rk.import_checkpoint(file, method, dataset, split)
    print(f"Imported as run {run.key}: {method}, trained on {run.record['data']}, split {run.record['split']}.")


def export(key: str, file: Path, label: str | None) -> None:
    """Write a run as a .pt2 or .onnx file that needs no reidkit, with a model card."""
    run = rk.open_run(key)
    if label is not None:
        check_known(f"row of run {run.key}:", label, among=run.rows)
        run = run.rows[label]
    path = rk.export(run, file)
    print(f"Wrote {path}, checked against rk.embed, and its model card, {path}.md")


def init(**options: Any) -> None:
    """Copy the notebooks out of the installed package. Existing files are kept."""
    from .notebook import library

    library.init(**options)


def list_runs() -> None:
    """List the stored runs."""
    runs = rk.list_runs()
    print("There are no runs yet." if runs.empty else runs.astype(object).fillna("").to_string(index=False))


def diff_runs(first: str, second: str) -> None:
    """Show how two runs differ."""
    differences = rk.diff_runs(first, second)
    for name, (old, new) in differences.iterrows():
        if name.startswith("source."):
            print(*unified_diff(old.splitlines(), new.splitlines(), name, name, lineterm=""), sep="\n")
        else:
            print(f"{name}: {old} -> {new}")
    if differences.empty:
        print("They do not differ.")


def remove_runs(keys: list[str]) -> None:
    """Delete runs for good."""
    for key in keys:
        print(f"Removed {rk.remove_run(key)}")


def parser() -> ArgumentParser:
    """Returns the parser. Each command's options become the arguments of its function."""
    top = ArgumentParser(prog="reidkit", description="Visible-infrared person re-identification: LPGAT and CMInfoNet.")
    top.add_argument("--version", action="version", version=rk.__version__)
    commands = top.add_subparsers(required=True, metavar="COMMAND")

    def command(function: Callable[..., None], name: str = "", group: Any = commands) -> Callable[..., object]:
        """Adds a command, whose help is its function's docstring, and returns the call that adds its options."""
        sub = group.add_parser(name or function.__name__, help=function.__doc__, description=function.__doc__)
        sub.set_defaults(command=function)
        return sub.add_argument

    add = command(reproduce)
    add("names", nargs="*", help="all, a folder or a prefix (lpgat/table3); default: the two headlines")
    add("--scale", help="smoke (a test), demo (for a CPU; the default), short (for a GPU) or paper")
    add("--data", action="append", metavar="SET[=PATH]", help="a set's folder, or a substitute: ward-ir, a .csv file")
    add("-p", dest="given", nargs=2, action="append", default=[], metavar=("KEY", "VALUE"), help="a notebook parameter")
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
    add("name", help="the data set: sysu, regdb, llcm, market, ward-ir, ..., or a .csv file")
    add("path", nargs="?", help="any folder that encloses it; default: from reidkit.toml")

    command(doctor)("--json", dest="as_json", action="store_true", help="print a report to attach to a bug")

    add = command(score)
    add("file", type=Path, metavar="FILE.npz")
    add("--dataset", required=True, help="sysu, regdb, llcm, market, ..., or a .csv file")
    add("--protocol", help="all-single, visible-to-infrared, standard, ...")
    add("--draw", default="community", help="SYSU-MM01's galleries: community (default) or official")
    add("--permutations", metavar="FILE", help="rand_perm_cam.mat, or 'download', for the official draw")
    add("--rerank", action="store_true", help="k-reciprocal re-ranking")
    add("--rank-by", default="cosine", choices=("cosine", "dot"), help="default: cosine")
    add("--json", dest="as_json", action="store_true", help="print every score, trial by trial too, as JSON")

    add = command(search)
    add("--run", required=True, help="a run's key, or the start of it")
    for side in ("query", "gallery"):
        add(f"--{side}", required=True, type=Path, metavar="DIR")
        add(f"--{side}-modality", required=True, choices=("visible", "infrared"))
    add("--out", required=True, type=Path, metavar="DIR", help="for matches.csv and the contact sheets")
    add("--top", type=int, default=10, help="matches for each query; default: 10")
    add("--pairs", type=Path, metavar="FILE.csv", help="labelled pairs, to set a threshold for 'no match'")
    add("--false-match-rate", type=float, default=0.01, metavar="RATE", help="default: 0.01")

    add = command(import_checkpoint, "import")
    add("file", type=Path)
    add("method", help="agw, caj, deen, dns or pmt")
    add("--data", required=True, metavar="SET[=PATH]", help="the set that it was trained on; you need not have it")
    add("--split", type=int, metavar="N", help="for RegDB: the split that it was trained on")

    add = command(export)
    add("key", help="a run's key, or the start of it")
    add("file", type=Path, help="model.pt2 or model.onnx")
    add("--label", help="test as this row of the run was, mirror included; default: as its method is")

    add = command(init)
    add("folder", type=Path)
    add("--minimal", action="store_true", help="copy only start/your_paper, the template for a paper of your own")
    add("--refresh", action="store_true", help="replace notebooks that differ, and keep yours in earlier-notebooks/")

    runs = commands.add_parser("runs", help="List, compare or remove stored runs.").add_subparsers(required=True)
    command(list_runs, "list", runs)
    add = command(diff_runs, "diff", runs)
    add("first")
    add("second")
    command(remove_runs, "remove", runs)("keys", nargs="+")
    return top


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs the command that `arguments` name. A mistake ends it with one line and a non-zero exit status."""
    options = vars(parser().parse_args(arguments))
    command = options.pop("command")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # on Windows, a redirected stream lacks most characters
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that workers and kernels are stopped too
    try:
        command(**options)
    except ReidkitError as error:
        sys.exit(f"reidkit: {error}")
    except KeyboardInterrupt:
        print("\nreidkit: stopped. The same command goes on from here, and Slurm jobs keep running.", file=sys.stderr)
        sys.exit(130)
    finally:
        signal.signal(signal.SIGTERM, previous)
