"""The commands that a lab runs, on noisy images with CTFs."""

from dataclasses import replace

from bench.case import Figures, case, ctf_table, ratio, scaled
from bench.data import Table
from bench.runs import Run, Runner

PAPER = ("--validate", "--local_resolution", "--report", "map.html")


def noisy_table(runner: Runner, box: int = 256, count: int = 100_000) -> Table:
    table = ctf_table(runner, box, count)
    return replace(table, stack=replace(table.stack, snr=0.02))


def run(table: Table, *options: str) -> Run:
    return Run(table, ("--ctf", *options))


def seconds_of(runner: Runner, table: Table, options: tuple[str, ...]) -> Figures:
    (result,) = runner.measure(run(table, *options))
    return {"seconds": result.median, "peak GB": ratio(result.peak_bytes, 1e9)}


def command(runner: Runner, box: int = 256, count: int = 100_000, options: tuple[str, ...] = ()) -> Figures:
    return seconds_of(runner, noisy_table(runner, box, count), options)


def paper_against_map(runner: Runner) -> Figures:
    plain, paper = runner.measure(run(noisy_table(runner)), run(noisy_table(runner), *PAPER))
    return {"seconds": paper.median, "times as long as lab_map": ratio(paper.median, plain.median)}


def audit_against_map(runner: Runner) -> Figures:
    table = noisy_table(runner)
    plain, audit, reweight = runner.measure(run(table), run(table, "--audit"), run(table, "--reweight"))
    return {
        "seconds": audit.median,
        "times as long as lab_map": ratio(audit.median, plain.median),
        "seconds with --reweight": reweight.median,
        "times as long with --reweight": ratio(reweight.median, plain.median),
    }


def classes(runner: Runner) -> Figures:
    return seconds_of(runner, replace(noisy_table(runner), classes=10), ("--class", "all", "--validate"))


def many_float16_stacks(runner: Runner) -> Figures:
    table = noisy_table(runner)
    return seconds_of(runner, replace(table, stack=replace(table.stack, float16=True, files=scaled(runner, 2000))), ())


def share_from_cold_disk(runner: Runner) -> Figures:
    table = noisy_table(runner, count=20_000)
    table = replace(table, stack=replace(table.stack, cold=True))
    whole, share = runner.measure(run(table), run(table, "--random", str(max(1, round(0.3 * table.rows)))))
    return {
        "seconds": share.median,
        "seconds for all": whole.median,
        "share of the time": ratio(share.median, whole.median),
        "GB from the disk": share.disk_bytes / 1e9,
        "GB for all": whole.disk_bytes / 1e9,
    }


def without_gpu(runner: Runner, box: int, count: int, cores: int) -> Figures:
    ours = replace(run(noisy_table(runner, box, count)), cores=min(cores, runner.setup.threads))
    result, earlier, relion = runner.measure(ours, replace(ours, who="earlier"), replace(ours, who="relion"))
    return {
        "seconds": result.median,
        "cores": ours.cores,
        "earlier seconds": earlier.median,
        "times faster than earlier": ratio(earlier.median, result.median),
        "relion seconds": relion.median,
        "times faster than relion": ratio(relion.median, result.median),
    }


CASES = {
    "lab_map": case("100,000 noisy images of box 256 with CTFs", command),
    "lab_paper": case("lab_map with --validate --local_resolution --report", paper_against_map),
    "lab_audit": case("lab_map with --audit, and with --reweight", audit_against_map),
    "lab_classes": case("lab_map in ten classes, with --validate", classes),
    "lab_float16": case("lab_map as float16, in 2,000 stacks", many_float16_stacks),
    "lab_paper400": case("lab_paper on 30,000 images of box 400", command, box=400, count=30_000, options=PAPER),
    "lab_paper512": case("lab_paper on 10,000 images of box 512", command, box=512, count=10_000, options=PAPER),
    "lab_capped": case(
        "those with --validate --max_memory 10G",
        command,
        box=512,
        count=10_000,
        options=("--validate", "--max_memory", "10G"),
    ),
    "lab_cold": case("30 % of 20,000 images of box 256, from a cold disk, against all of them", share_from_cold_disk),
    **{
        f"cpu_lab{cores}": case(
            f"{count:,} noisy images of box {box} with CTFs on {cores} cores, against RELION and --earlier",
            without_gpu,
            box=box,
            count=count,
            cores=cores,
        )
        for cores, box, count in ((2, 128, 5000), (16, 256, 20_000))
    },
}
