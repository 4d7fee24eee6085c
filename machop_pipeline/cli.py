"""The `machop` command. Each subcommand imports what it needs only when it runs."""

from __future__ import annotations

import argparse
import gc
import logging
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from machop_pipeline.runtime.errors import InputError, lack_of_room, visible

BAD_INPUT, INTERRUPTED, PIPE_CLOSED = 2, 130, 141
EXPLANATION = "explanation.html"
CARDINALITIES = ("auto", "one-to-one", "one-to-many", "many-to-one", "many-to-many")


def main(argv: Sequence[str] | None = None) -> int:
    log = logging.getLogger(__package__)
    warnings = logging.StreamHandler()
    warnings.setFormatter(_Warning())
    log.addHandler(warnings)
    try:
        args = build_parser().parse_args(argv)
        return args.run(args) or 0
    except InputError as error:
        return _refuse(str(error))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exit flushes again
        return PIPE_CLOSED
    except Exception as error:
        if cause := lack_of_room(error):
            return _refuse(f"cannot write ({cause}). Free some space, and run again.")
        if not isinstance(error, OSError) or error.filename is None:
            raise
        return _refuse(f"{error.filename}: {error.strerror}. Check the path and its permissions.")
    except KeyboardInterrupt:
        return INTERRUPTED
    finally:
        log.removeHandler(warnings)


class _Warning(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"machop: warning: {visible(record.getMessage())}"


def _refuse(message: str) -> int:
    print("machop: error:", *visible(message).splitlines(), file=sys.stderr)
    return BAD_INPUT


def _match(args: argparse.Namespace) -> None:
    from machop_pipeline.api import match

    result = match(
        args.left,
        args.right,
        args.labels,
        args.relation,
        args.matcher,
        preset=args.preset,
        sources=args.source,
        id=args.id,
        cardinality=args.cardinality,
        out=args.out,
        dask=args.dask,
    )
    print(f"{result}\nWrote {args.out}. Open {args.out / 'report.html'} to see the result.")


def _score(args: argparse.Namespace) -> None:
    from machop_pipeline.api import score

    scored = score(args.left, args.right, args.pairs, args.model, id=args.id, out=args.out)
    print(f"Scored {len(scored):,} pairs; {scored['match'].sum():,} match.", file=sys.stderr)


def _explain(args: argparse.Namespace) -> None:
    from machop_pipeline.reporting.publish import publishing
    from machop_pipeline.reporting.report import write_explanation

    if bool(args.task) == bool(args.model) or bool(args.model) != bool(args.left):
        raise InputError("give either --task, or --model with --left. See 'machop explain --help'.")
    if args.out and args.out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{args.out}: the explanation is a web page. End its name with .html.")
    if args.task:
        from machop_pipeline.orchestration.commands import explain_task

        explanation, folder = explain_task(args.task, args.left_id, args.right_id)
    else:
        from machop_pipeline.api import explain

        pair = args.left, args.right, args.left_id, args.right_id
        explanation, folder = explain(*pair, args.model, id=args.id), args.model.parent
    print(explanation)
    if args.out:
        write_explanation(explanation, args.out)
    else:
        with publishing(folder) as draft:
            write_explanation(explanation, draft / EXPLANATION)
    print(f"Open {args.out or folder / EXPLANATION} to see it in full.")


def _init(args: argparse.Namespace) -> None:
    from machop_pipeline.orchestration.commands import init_task

    if len(args.labels) > 1:
        raise InputError("a task names one --labels file. Add more with 'machop labels import'.")
    init_task(
        args.left,
        args.right,
        task=args.task,
        id_column=args.id,
        labels=args.labels[0] if args.labels else None,
        relation=args.relation,
        matcher=args.matcher,
        preset=args.preset,
        sources=args.source,
        cardinality=args.cardinality,
    )


def _run(args: argparse.Namespace) -> int:
    from machop_pipeline.assets.expectations import evaluated_aside

    gc.set_threshold(100_000)  # a short run is mostly imports, whose objects all stay
    with evaluated_aside():
        from machop_pipeline.orchestration.commands import run_tasks

        return run_tasks(args.task, full=args.full)


def _status(args: argparse.Namespace) -> int:
    from machop_pipeline.orchestration.commands import show_status

    return show_status(args.json)


def _ui(args: argparse.Namespace) -> None:
    from machop_pipeline.orchestration.commands import serve_ui

    serve_ui(args.port, args.page_port)


def _labels(args: argparse.Namespace) -> None:
    from machop_pipeline.orchestration.commands import export_labels, import_labels

    (import_labels if args.direction == "import" else export_labels)(args.task, args.file)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See '{self.prog} --help'.")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="machop", description="Link two collections of records, or find duplicates in one."
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True)

    def command(
        name: str, run: Callable[[argparse.Namespace], int | None], summary: str
    ) -> Callable[..., object]:
        subparser = commands.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(run=run)
        return subparser.add_argument

    add = command("match", _match, "link two files, or find the duplicates in one")
    _task_options(add)
    add("--out", type=Path, required=True, metavar="DIR", help="folder for the results")
    add("--dask", metavar="WHERE", help="run shards on Dask: local, or a scheduler's address")

    add = command("score", _score, "score given pairs with a saved model")
    add("left", type=Path, metavar="LEFT", help="the records that left_id refers to")
    add("right", type=Path, metavar="RIGHT", help="those of right_id; for duplicates, LEFT again")
    add("pairs", type=Path, metavar="PAIRS", help="a file of left_id,right_id")
    add("--model", type=Path, required=True, metavar="DIR", help="the model folder of a match")
    add("--out", type=Path, required=True, metavar="FILE", help="the CSV file to write")
    add("--id", metavar="COLUMN", help="the id column (default: the one the model was made with)")

    add = command("explain", _explain, "show why a pair has its score")
    add("left_id", metavar="LEFT_ID")
    add("right_id", metavar="RIGHT_ID")
    add("--task", metavar="NAME", help="a task of ./machop.yaml that has been run")
    add("--model", type=Path, metavar="DIR", help="or else the model folder of a match")
    add("--left", type=Path, metavar="LEFT", help="with --model: the records of LEFT_ID")
    add("--right", type=Path, metavar="RIGHT", help="those of RIGHT_ID, unless they are the same")
    add("--id", metavar="COLUMN", help="the id column (default: the one the model was made with)")
    add("--out", type=Path, metavar="FILE", help=f"default: {EXPLANATION} beside the model")

    add = command("init", _init, "add a task to ./machop.yaml")
    _task_options(add)
    add("--task", required=True, metavar="NAME", help="the name of the new task")

    add = command("run", _run, "materialize what is stale")
    add("task", nargs="?", metavar="TASK", help="default: every task")
    add("--full", action="store_true", help="recompute everything, as a first run would")

    add = command("status", _status, "show each task's stale assets, checks and counts")
    add("--json", action="store_true", help="print JSON")

    add = command("ui", _ui, "serve the labelling page, the Dagster UI and the sensor on 127.0.0.1")
    add("--port", type=_port, default=3000, help="of the Dagster UI (default: %(default)s)")
    add("--page-port", type=_port, metavar="PORT", help="of the page (default: the next one)")

    add = command("labels", _labels, "import or export a task's labels")
    add("direction", choices=("import", "export"))
    add("task", metavar="TASK")
    add("file", type=Path, metavar="FILE")
    return parser


def _task_options(add: Callable[..., object]) -> None:
    add(
        "left",
        type=Path,
        metavar="LEFT",
        help="CSV, TSV, xlsx, Parquet, JSON(L), text, or a folder of documents",
    )
    add("right", type=Path, nargs="?", metavar="RIGHT", help="leave out to find duplicates in LEFT")
    add(
        "--labels",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="left_id,right_id,label, or a filled-in review.xlsx; match takes several",
    )
    add("--id", metavar="COLUMN", help="the id column (default: id, else the row number)")
    add("--relation", help="same (the default), or related, which ranks each record's partners")
    add("--matcher", help="auto (the default), light, sequenced, siamese, cascade or dame")
    add(
        "--source",
        action="append",
        default=[],
        metavar="DIR",
        help="a labelled folder to learn from, in table or Ditto format. init also takes a task. "
        "Repeat it for several",
    )
    add("--preset", help="job-job or job-resume: ready-made settings for postings and resumes")
    add(
        "--cardinality",
        metavar="KIND",
        help=f"{', '.join(CARDINALITIES)}. one-to-many lets a left record have several partners, "
        "and a right record one (default: auto, inferred from the data)",
    )


def _port(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 65536):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 to 65535")
    return int(text)
