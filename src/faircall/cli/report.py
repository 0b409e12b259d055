"""faircall report"""

from pathlib import Path
from typing import Annotated

from faircall.cli import options as o
from faircall.cli.output import print_json
from faircall.cli.parameters import Argument, Option
from faircall.core.errors import InputError
from faircall.evaluation.comparison import compare
from faircall.evaluation.evaluate import load_run
from faircall.optimize import saving
from faircall.report import exports
from faircall.report.words import inert
from faircall.store.store import Store, default_folder

_RUNS = "Run ids, or last, last~1 and so on. Several make a grid. Default: last."
_OUT = (
    "Write this .html, .md, .xml, .json, .jsonl or .csv file, or the run's definition as .yaml. "
    "Default: report-RUN.html."
)


def command(
    references: Annotated[list[str] | None, Argument(metavar="[RUN]...", help=_RUNS)] = None,
    out: Annotated[list[Path] | None, Option("--out", "-o", metavar="FILE", help=_OUT)] = None,
    by: o.By = None,
    paired: Annotated[bool, Option("--compare", help="Compare two runs, case by case.")] = False,
    force: o.Force = False,
    as_json: o.Json = False,
) -> None:
    references, by = references or ["last"], by or []
    if paired and len(references) != 2:
        raise InputError("--compare takes two runs: faircall report BEFORE AFTER --compare")
    if not default_folder().exists():
        raise InputError("There are no runs yet. Make one with: faircall eval web-search")
    with Store() as store:
        runs = [load_run(reference, store) for reference in references]
        default = Path(f"report-{'-'.join(run.id for run in runs[:4])}.html")
        paths = out or ([] if as_json else [default])
        formats = exports.COMPARISON_FORMATS if paired else exports.WRITERS
        definitions = [path for path in paths if path.suffix.lower() in saving.YAML_SUFFIXES]
        for path in paths:
            if path not in definitions:
                exports.check_target(path, exports.inputs_of(runs), formats)
            elif len(runs) > 1:
                raise InputError(f"{path} can hold the definition of one run. Name one.")
            else:
                saving.check_target(runs[0].decision, path, force=force)
        search = runs[-1].header.attachments.get("improve")
        if search and paired and search["before_run"] != runs[0].id:
            search = None
        judged = {key: search[key] for key in ("metric", "watched") if search and key in search}
        comparison = compare(*runs, **judged) if paired else None
        for path in paths:
            if path in definitions:
                saving.save(runs[0].decision, path, force=force)
            elif comparison:
                exports.export_comparison(comparison, path, search, by)
            elif search and len(runs) == 1 and path.suffix.lower() in (".html", ".md"):
                tested = compare(load_run(search["before_run"], store), runs[0], **judged)
                exports.export_comparison(tested, path, search, by)
            else:
                exports.export(runs, path, by)
            if not as_json:
                print(inert(str(path)))
        if as_json:
            print_json(comparison.as_dict() if comparison else exports.summaries(runs, by))
