"""`npusim validate`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from npusim.base.errors import InputError, suggest
from npusim.cli import options
from npusim.runtime.caching import check_mode
from npusim.ui.terminal import console, plain, progress_bar
from npusim.ui.validation import validation_report
from npusim.validation import scores
from npusim.validation.measurements import Measurement, published, publishers
from npusim.validation.profiles import Profile, read_profile
from npusim.validation.replaying import Replayed, Skipped, replay_all


def validate(
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="[FILE]",
            help="Your own op_summary or kernel_details.csv. Default: the published timings.",
        ),
    ] = None,
    socs: Annotated[
        list[str] | None,
        typer.Option(
            "--soc", metavar="CHIP,...", help="Only these chips; with FILE, the one that ran it."
        ),
    ] = None,
    ops: Annotated[
        list[str] | None, typer.Option("--op", metavar="OP,...", help="Only these operators.")
    ] = None,
    settings: options.SetOption = None,
    cache: Annotated[
        str | None,
        typer.Option(metavar="cold|warm", help="Whether FILE's inputs start in L2. Default: warm."),
    ] = None,
    may_bypass: Annotated[
        bool,
        typer.Option(
            "--may-bypass",
            help="Let operators bypass L2 where their default tiling does. Stock kernels do not.",
        ),
    ] = False,
    left_out: Annotated[
        bool,
        typer.Option(
            "--left-out",
            help="Only the known kernels, each with figures that were fitted without its sample.",
        ),
    ] = False,
    workers: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Processes. Default: one for each CPU.")
    ] = None,
    as_json: options.JsonOption = False,
) -> None:
    """Replay timings from real chips, and report the model's error."""
    names = options.soc_names(socs)
    if file is None:
        if cache is not None:
            raise InputError("--cache is for a FILE; each published row has its own")
        rows, skipped = published(), list[Skipped]()
        chips = options.load_socs(names or dict.fromkeys(row.soc for row in rows), settings)
        rows = _on_chips(rows, [chip.name for chip in chips])
    else:
        if left_out:
            raise InputError("--left-out is for the published timings; no fit has seen your FILE")
        if len(names) != 1:
            raise InputError("a profile does not name its chip; give one, as in --soc 910b")
        check_mode(cache or "warm")
        chips = options.load_socs(names, settings)
        rows, skipped = read_profile(file, chips[0], cache or "warm")
    rows, skipped = _of_operators(Profile(rows, skipped), options.soc_names(ops))
    if left_out and not (rows := [row for row in rows if row.sample]):
        raise InputError("--left-out is for known kernels, but these rows are of stock operators")

    outcomes: dict[str, Replayed | Skipped] = {}
    with progress_bar("validate") as progress:
        by_name = {chip.name: chip for chip in chips}
        for outcome in replay_all(rows, by_name, workers, may_bypass, left_out):
            outcomes[outcome.id] = outcome
            progress(f"{len(outcomes)} of {len(rows)} rows", len(outcomes) / len(rows))
    in_order = [outcomes[row.id] for row in rows]
    replayed = [each for each in in_order if isinstance(each, Replayed)]
    skipped += [each for each in in_order if isinstance(each, Skipped)]

    if file is None:
        totals, sources = scores.published_scores(replayed, left_out), {row.source for row in rows}
        credits = {source: place for source, place in publishers().items() if source in sources}
    else:
        totals, credits = {"all": scores.score(replayed)} if replayed else {}, {}
    if as_json:
        options.print_json(_facts(replayed, skipped, totals, credits))
    else:
        console().print(validation_report(replayed, skipped, totals, credits))
        for chip in chips:
            if chip.caveat:
                console().print(plain(f"\n{chip.caveat}"))


def _on_chips(rows: Sequence[Measurement], names: Sequence[str]) -> list[Measurement]:
    measured = sorted({row.soc for row in rows})
    for name in names:
        if name not in measured:
            raise InputError(f"no timing is published for {name}, only for {', '.join(measured)}")
    return [row for row in rows if row.soc in names]


def _of_operators(profile: Profile, names: Sequence[str]) -> Profile:
    if not names:
        return profile
    present = {row.op.lower(): row.op for rows in profile for row in rows}
    for name in names:
        if name.lower() not in present:
            raise InputError(f"there is no row of {name!r}; {suggest(name, present.values())}")
    wanted = {name.lower() for name in names}
    return Profile(
        [row for row in profile.measurements if row.op.lower() in wanted],
        [row for row in profile.skipped if row.op.lower() in wanted],
    )


def _facts(
    replayed: Sequence[Replayed],
    skipped: Sequence[Skipped],
    totals: Mapping[str, scores.Score],
    credits: Mapping[str, str],
) -> dict[str, Any]:
    pairs = scores.study_order(replayed)
    return {
        "totals": totals,
        "groups": [
            {"soc": soc, "op": op, **asdict(scores.score(group))}
            for (soc, op), group in scores.by_chip_and_operator(replayed).items()
        ],
        "study_pairs": {"compared": len(pairs), "in_order": sum(pairs)},
        "sample_pairs": [each._asdict() for each in scores.order_by_gap(replayed)],
        "pipes": scores.pipe_scores(replayed),
        "rows": [
            {
                **{key: value for key, value in vars(row.measurement).items() if key != "has_run"},
                "inputs": list(map(str, row.measurement.inputs)),
                "simulated_us": row.simulated_us,
                "simulated_pipe_us": row.pipe_us,
                "roofline_us": row.roofline_us,
                "error": row.error,
            }
            for row in replayed
        ],
        "skipped": skipped,
        "sources": credits,
    }
