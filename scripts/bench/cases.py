"""What is measured. Cases that share a set of images stand together, so that it is made once."""

import statistics
from dataclasses import replace

from bench import lab, projection, subtraction, validation
from bench.case import Figures, case, ctf_table, ratio, scaled, table_of
from bench.data import PIXEL_ANGSTROM, PREFIX, Stack, Table, read_seconds
from bench.projects import Project
from bench.runs import Result, Run, Runner, spread

HELIX = ("--helix", "22.03", "1.408", "30")
RELION_HELIX = ("--helical_twist", HELIX[1], "--helical_rise", HELIX[2], "--nr_helical_asu", HELIX[3])


def main_table(runner: Runner, rows: int = 100_000) -> Table:
    return replace(table_of(runner, 256, 100_000), rows=scaled(runner, rows))


def stage_seconds(stages: dict[str, list[float]], prefix: str) -> float | None:
    medians = [statistics.median(seconds) for name, seconds in stages.items() if name.startswith(prefix)]
    return sum(medians) if medians else None


def peak_gigabytes(result: Result) -> float | None:
    return result.peak_bytes / 1e9 if result.median else None


def against_peer(runner: Runner, ours: Run, peer: Run) -> Figures:
    our_result, peer_result = runner.measure(ours, peer)
    return {
        "seconds": our_result.median,
        f"{peer.who} seconds": peer_result.median,
        f"times faster than {peer.who}": ratio(peer_result.median, our_result.median),
    }


def against_main(runner: Runner, run: Run) -> Figures:
    (plain,) = runner.measure(Run(main_table(runner)))
    (result,) = runner.measure(run)
    return {"seconds": result.median, "times as long as main": ratio(result.median, plain.median)}


def against_xmipp(runner: Runner, options: tuple[str, ...] = ()) -> Figures:
    # Xmipp's --fast is slower than its exact mode, so every row meets the exact one.
    return against_peer(runner, Run(main_table(runner), options), Run(main_table(runner), who="xmipp"))


def symmetry(runner: Runner, group: str) -> Figures:
    run = Run(main_table(runner, 20_000), ("--sym", group))
    return against_peer(runner, run, replace(run, who="xmipp"))


def with_options(runner: Runner, options: tuple[str, ...]) -> Figures:
    return against_main(runner, Run(replace(main_table(runner), ctf="--ctf" in options), options))


def with_scaled_rise(runner: Runner, options: tuple[str, ...]) -> tuple[str, ...]:
    """A helix has to fit into a box that --box_scale has shrunk."""
    rise = f"{float(HELIX[2]) * min(runner.setup.box_scale, 1):g}"
    return tuple(rise if word == HELIX[2] else word for word in options)


def against_plain_ctf(runner: Runner, options: tuple[str, ...]) -> Figures:
    table, options = ctf_table(runner, 256, 100_000), with_scaled_rise(runner, options)
    plain, result = runner.measure(Run(table, ("--ctf",)), Run(table, ("--ctf", *options)))
    return {
        "seconds": result.median,
        "seconds with --ctf alone": plain.median,
        "times as long": ratio(result.median, plain.median),
    }


def large_box(runner: Runner, box: int, count: int, options: tuple[str, ...] = ()) -> Figures:
    (result,) = runner.measure(Run(ctf_table(runner, box, count), ("--ctf", *options)))
    return {"seconds": result.median, "peak GB": peak_gigabytes(result)}


def added_by_validation(runner: Runner) -> Figures:
    plain, halves, validated = runner.measure(
        *(Run(main_table(runner), options) for options in ((), ("--half_maps",), ("--validate",)))
    )
    figures: Figures = {"seconds": validated.median}
    for name, result in (("main", plain), ("half_maps", halves)):
        figures[f"seconds more than {name}"] = (
            validated.median - result.median if validated.median and result.median else None
        )
    return figures


def stored_as(runner: Runner, files: int = 1, float16: bool = False) -> Figures:
    table = main_table(runner)
    stack = replace(table.stack, files=scaled(runner, files) if files > 1 else 1, float16=float16)
    return against_main(runner, Run(replace(table, stack=stack)))


def read_limit(runner: Runner) -> Figures:
    table = main_table(runner)
    (main,) = runner.measure(Run(table))
    path = runner.store.folder(table.stack) / f"{PREFIX}.mrcs"
    seconds = [read_seconds(path, runner.setup.threads) for _ in range(runner.setup.repeats)]
    print(f"  reading on {runner.setup.threads} threads: {spread(seconds)}", flush=True)
    limit = statistics.median(seconds)
    return {
        "seconds": limit,
        "GB/s": table.stack.size_bytes / limit / 1e9,
        "main / read": ratio(main.median, limit),
        "main's insert stage / read": ratio(stage_seconds(main.stages, "insert"), limit),
    }


def insertion(runner: Runner) -> Figures:
    table = main_table(runner)
    (main,) = runner.measure(Run(table))
    ours = ratio(stage_seconds(main.backend_stages, "insert"), table.rows)
    peer = runner.torch_seconds(table.stack.box) if runner.setup.peer_repeats else None
    return {
        "µs an image": ratio(ours, 1e-6),
        "torch-projectors µs an image": ratio(peer, 1e-6),
        "times faster than torch-projectors": ratio(peer, ours),
    }


def growth(runner: Runner) -> Figures:
    few, many = runner.measure(Run(main_table(runner, 10_000)), Run(main_table(runner)))
    return {
        "seconds for a tenth": few.median,
        "times as long for all": ratio(many.median, few.median),
        "peak GB for a tenth": peak_gigabytes(few),
        "peak GB for all": peak_gigabytes(many),
    }


def box_size(runner: Runner, box: int) -> Figures:
    table = main_table(runner, 10_000) if box == 256 else table_of(runner, box, 10_000)
    (result,) = runner.measure(Run(table))
    return {
        "seconds": result.median,
        "insert stage, ns a pixel": ratio(
            stage_seconds(result.stages, "insert"), table.rows * table.stack.box**2 / 1e9
        ),
        "finish seconds": stage_seconds(result.stages, "finish"),
    }


def long_table(runner: Runner) -> Figures:
    stack = Stack(16, scaled(runner, 20_000))
    tables = [Table(stack, scaled(runner, 2_000_000), suffix, ctf=True) for suffix in ("star", "xmd")]
    results = runner.measure(*(Run(table, ("--ctf",), who="inspect", cores=2) for table in tables))
    return {f"{table.suffix} seconds": result.median for table, result in zip(tables, results, strict=True)}


def selection(runner: Runner) -> Figures:
    """Nearly every row is kept, which costs the most."""
    table = Table(Stack(16, scaled(runner, 20_000)), scaled(runner, 2_000_000), "star", ctf=True)
    (runner.store.prepare(table) / "rows.txt").write_text("".join(f"{row}\n" for row in range(1, table.rows)))
    choices = [
        ("--select", "rlnDefocusU>0", "rlnAngleTilt<179"),
        ("--indices", "rows.txt"),
        ("--random", f"{table.rows - 1}"),
    ]
    plain, *results = runner.measure(
        *(Run(table, ("--ctf", *words), who="inspect", cores=2) for words in [(), *choices])
    )
    return {
        f"times as long with {words[0]}": ratio(result.median, plain.median)
        for words, result in zip(choices, results, strict=True)
    }


def hdf5_chunks(runner: Runner) -> Figures:
    table = table_of(runner, 128, 5000)
    options = ("--sampling", str(PIXEL_ANGSTROM))
    by_image, default = runner.measure(
        Run(replace(table, hdf5="by_image"), options), Run(replace(table, hdf5="default"), options)
    )
    return {"seconds": default.median, "times as long as chunked by image": ratio(default.median, by_image.median)}


def two_cores(runner: Runner) -> Figures:
    run = Run(replace(table_of(runner, 128, 5000), suffix="star"), cores=2)
    return against_peer(runner, run, replace(run, who="relion"))


def two_cores_with_ctf(runner: Runner, options: tuple[str, ...]) -> Figures:
    table = ctf_table(runner, 128, 5000)
    ours, theirs = (
        ("--ctf", *with_scaled_rise(runner, words))
        for words in (options, RELION_HELIX if options == HELIX else options)
    )
    return against_peer(runner, Run(table, ours, cores=2), Run(table, theirs, who="relion", cores=2))


def project_of(runner: Runner, full: Project) -> Project:
    box = table_of(runner, full.box, 1).stack.box
    series = max(1, round(full.series * runner.setup.count_scale))
    return replace(
        full, box=box, count=scaled(runner, full.count), series=series, side_px=full.side_px * box // full.box
    )


def tilt_series(runner: Runner, full: Project) -> Figures:
    project = project_of(runner, full)
    run = Run(project, ("--particle_box", str(project.box)))
    (result,) = runner.measure(replace(run, who="inspect", cores=2) if project.images == "empty" else run)
    return {"seconds": result.median, "peak GB": peak_gigabytes(result)}


def tilts_on_two_cores(runner: Runner) -> Figures:
    project = project_of(runner, Project("simulated", box=64, count=400, series=4))
    ours = Run(project, ("--particle_box", str(project.box), "--half_maps"), cores=2)  # RELION always makes halves.
    peer = Run(project, ("--b", str(project.box), "--crop", str(project.box - 2)), who="relion_tomo", cores=2)
    return against_peer(runner, ours, peer)


CASES = {
    "main": case("100,000 images of box 256, against Xmipp", against_xmipp),
    "read": case("a plain read of main's stack: the limit", read_limit),
    "ctf": case("main with --ctf", with_options, options=("--ctf",)),
    "xmipp": case("main with --method xmipp", against_xmipp, options=("--method", "xmipp")),
    "fast": case("main with --method xmipp --fast", against_xmipp, options=("--method", "xmipp", "--fast")),
    "half_maps": case("main with --half_maps", with_options, options=("--half_maps",)),
    "validate": case("main with --validate", added_by_validation),
    "small_card": case("main in what a card of 8 GB has free", with_options, options=("--max_memory", "7G")),
    "insertion": case("main's insertion alone, against torch-projectors", insertion),
    "growth": case("from 10,000 of main's images to all, with peak host memory", growth),
    "i2": case("20,000 of main's images with --sym i2, against Xmipp", symmetry, group="i2"),
    "d7": case("20,000 of main's images with --sym d7, against Xmipp", symmetry, group="d7"),
    **{f"box{box}": case(f"10,000 images of box {box}", box_size, box=box) for box in (256, 128, 346, 400, 512)},
    **{
        f"ctf_{name}": case(
            f"100,000 images of box 256 with --ctf {' '.join(options)}", against_plain_ctf, options=options
        )
        for name, options in {
            **{group: ("--sym", group) for group in ("c3", "d7", "i2")},
            "helix": HELIX,
            "ewald": ("--ewald", "positive"),
        }.items()
    },
    **{
        name: case(
            f"{count:,} images of box {box} with --ctf {options}",
            large_box,
            box=box,
            count=count,
            options=tuple(options.split()),
        )
        for name, (box, count, options) in {
            "halves512_15G": (512, 2000, "--half_maps --max_memory 15G"),
            "halves512_11G": (512, 2000, "--half_maps --max_memory 11G"),
            "halves768": (768, 2000, "--half_maps"),
            "halves768_24G": (768, 2000, "--half_maps --max_memory 24G"),
            "box1024": (1024, 3072, ""),
        }.items()
    },
    "files": case("main in 1,000 files, with shuffled rows", stored_as, files=1000),
    "float16": case("main stored as float16", stored_as, float16=True),
    "subtract": subtraction.CASE,
    **lab.CASES,
    "table": case("inspect on 2,000,000 rows with CTFs, on 2 cores", long_table),
    "select": case("the same with a selection of the rows", selection),
    "hdf5": case("5,000 images of box 128 in gzip HDF5, with h5py's default chunks", hdf5_chunks),
    "cpu": case("5,000 images of box 128 on 2 cores, against RELION", two_cores),
    **{
        f"cpu_{name}": case(f"the same with --ctf {' '.join(options)}", two_cores_with_ctf, options=options)
        for name, options in {**{group: ("--sym", group) for group in ("c1", "c7", "i2")}, "helix": HELIX}.items()
    },
    "project_cpu": case("5,000 projections of box 128 with CTFs on 2 cores, against RELION", projection.on_two_cores),
    "project": case("20,000 projections of box 256 with CTFs, and the GPU's kernel alone", projection.at_box_256),
    "tilts": case(
        "20,000 particles in 41 tilts at box 128, from 20 series of 4096² float16 images",
        tilt_series,
        full=Project("noise", box=128, count=20_000, series=20, side_px=4096),
    ),
    "postprocess": case(
        "half maps of box 256 on 2 cores, against RELION's mask and postprocess", validation.mask_and_sharpen
    ),
    "locres": case("their local resolution on 2 cores, against RELION", validation.local_resolution),
    "tilts_cpu": case("400 particles in 41 tilts at box 64 on 2 cores, against RELION", tilts_on_two_cores),
    "tilts_table": case(
        "inspect on 200,000 particles in 41 tilts, on 2 cores",
        tilt_series,
        full=Project("empty", box=128, count=200_000, series=200, side_px=4096),
    ),
}
