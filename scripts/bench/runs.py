"""Repeats the programs' runs, and remembers each result for the cases that share it."""

import json
import re
import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from bench.data import PIXEL_ANGSTROM, TRUTH, Store, Table, leave_page_cache
from bench.process import RunError, execute
from bench.projects import Project

MAP = "map.mrc"
TIMINGS = "timings.json"


@dataclass(frozen=True)
class Setup:
    program: str
    backend: str
    earlier: Sequence[str]
    xmipp: Sequence[str]
    relion: Sequence[str]
    relion_tomo: Sequence[str]
    threads: int
    repeats: int
    peer_repeats: int
    timeout_s: float
    count_scale: float
    box_scale: float


@dataclass(frozen=True)
class Run:
    table: Table | Project
    options: tuple[str, ...] = ()
    who: Literal["ours", "inspect", "earlier", "xmipp", "relion", "relion_tomo"] = "ours"
    cores: int | None = None  # With a number, the run is confined to as many cores and uses no GPU.

    @property
    def is_peer(self) -> bool:
        return self.who not in ("ours", "inspect", "earlier")

    @property
    def map_name(self) -> str:
        if "--class" in self.options:
            return "map_class001.mrc"
        return "relion/merged_full.mrc" if self.who == "relion_tomo" else MAP

    @property
    def has_true_volume(self) -> bool:
        return (
            self.who != "inspect"
            and not self.table.for_timing_only
            and not {"--sym", "--helix", "--ewald"} & set(self.options)
        )

    @property
    def label(self) -> str:
        return " ".join([self.who, f"{self.table.folder_name}/{self.table.name}", *self.options])


@dataclass
class Result:
    command: list[str]
    seconds: list[float] = field(default_factory=list)
    cpu_seconds: list[float] = field(default_factory=list)
    peak_bytes: int = 0
    disk_bytes: int = 0
    backend: str | None = None
    stages: dict[str, list[float]] = field(default_factory=dict)
    backend_stages: dict[str, list[float]] = field(default_factory=dict)
    figures: list[str] = field(default_factory=list)  # The resolution and the like, as the program told them.
    map_error: float | None = None  # Relative L2, against the true volume, with no rescaling.
    failure: str | None = None

    @property
    def median(self) -> float | None:
        return statistics.median(self.seconds) if self.seconds and not self.failure else None


def spread(seconds: Sequence[float]) -> str:
    return f"{statistics.median(seconds):.3f} s (from {min(seconds):.3f} to {max(seconds):.3f}, n = {len(seconds)})"


def describe(run: Run, result: Result) -> str:
    if result.failure:
        return f"  {run.label}: FAILED: {result.failure}"
    facts = [spread(result.seconds), f"CPU {statistics.median(result.cpu_seconds):.2f} s"]
    facts.append(f"peak {result.peak_bytes / 1e9:.2f} GB")
    if result.map_error is not None:
        facts.append(f"map error {result.map_error:.2g}")
    lines = [f"  {run.label}: {', '.join(facts)}"]
    lines += [f"    {'; '.join(result.figures)[:200]}"] if result.figures else []
    for title, stages in (("stages", result.stages), (f"{result.backend} backend", result.backend_stages)):
        if stages:
            lines.append(f"    {title}: " + ", ".join(f"{k} {statistics.median(v):.3f}" for k, v in stages.items()))
    return "\n".join(lines)


class Runner:
    def __init__(self, setup: Setup, store: Store) -> None:
        self.setup = setup
        self.store = store
        self.results: dict[Run, Result] = {}
        self._warm: set[Path] = set()

    def measure(self, *runs: Run) -> list[Result]:
        """Runs of one stack take turns, so that a change in the machine's load meets them all.

        A peer that was not given has an empty result.
        """
        new = [run for run in dict.fromkeys(runs) if run not in self.results and self._command(run)]
        folders = {run: self.store.prepare(run.table) for run in new}
        results = {run: Result(self._command(run)) for run in new}
        for turn in range(max(self.setup.repeats, self.setup.peer_repeats)):
            for run, result in results.items():
                repeats = self.setup.peer_repeats if run.is_peer else self.setup.repeats
                if turn >= repeats or result.failure:
                    continue
                try:
                    self._run_once(run, result, folders[run])
                except RunError as error:
                    result.failure = str(error)
                if result.failure or turn == repeats - 1:
                    self.results[run] = result
                    print(describe(run, result), flush=True)
        return [self.results.get(run, Result([])) for run in runs]

    def torch_seconds(self, box: int) -> float | None:
        """For one image. Nothing if torch-projectors does not work here."""
        command = [sys.executable, str(Path(__file__).with_name("torch_peer.py")), str(box)]
        try:
            return float(execute(command, Path.cwd(), self.setup.timeout_s).output.split()[-1])
        except (RunError, ValueError) as error:
            print(f"  torch-projectors was not measured: {str(error)[-200:]}", flush=True)
            return None

    def _command(self, run: Run) -> list[str]:
        setup, table = self.setup, run.table.name
        if run.is_peer and not (setup.peer_repeats and getattr(setup, run.who)):
            return []
        if run.who == "earlier" and not setup.earlier:
            return []
        if run.who == "xmipp":
            return [*setup.xmipp, "-i", table, "-o", MAP, "--fftOnGPU", "--thr", str(setup.threads), *run.options]
        if run.who == "relion":
            launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-np", str(run.cores)]
            return [*launcher, *setup.relion, "--i", table, "--o", MAP, "--skip_gridding", *run.options]
        if run.who == "relion_tomo":
            threads = ["--j", str(run.cores), "--j_in", "1", "--j_out", str(run.cores)]
            return [*setup.relion_tomo, "--i", table, "--o", "relion/", "--no_backup", *threads, *run.options]
        options = ["-i", table, "-o", MAP, "--backend", "cpu" if run.cores else setup.backend, *run.options]
        options += ["--sampling", str(PIXEL_ANGSTROM)] if "--ctf" in run.options else []
        if run.who == "inspect":
            return [setup.program, "inspect", *options]
        return [*(setup.earlier if run.who == "earlier" else [setup.program]), *options, "--timings", TIMINGS]

    def _map_error(self, folder: Path, name: str) -> float | None:
        try:
            output = execute([self.setup.program, "compare", name, TRUTH], folder, self.setup.timeout_s).output
        except RunError as error:
            print(f"  the map could not be checked: {error}", flush=True)
            return None
        found = re.search(r"relative error: (\S+)", output)
        return float(found[1]) if found else None

    def _run_once(self, run: Run, result: Result, folder: Path) -> None:
        if run.who == "ours" and folder not in self._warm:
            self._warm.add(folder)
            execute(result.command, folder, self.setup.timeout_s, run.cores)
        for earlier in [folder / run.map_name, *folder.glob("map*")]:
            earlier.unlink(missing_ok=True)
        if isinstance(run.table, Table) and run.table.stack.cold:
            leave_page_cache(folder)
        finished = execute(result.command, folder, self.setup.timeout_s, run.cores)
        if run.who != "inspect" and not (folder / run.map_name).exists():
            raise RunError(f"it wrote no map: {' '.join(finished.output.split())[-400:]}")
        if run.has_true_volume and not result.seconds:
            result.map_error = self._map_error(folder, run.map_name)
        result.seconds.append(finished.seconds)
        result.cpu_seconds.append(finished.cpu_seconds)
        result.peak_bytes = max(result.peak_bytes, finished.peak_bytes)
        result.disk_bytes = max(result.disk_bytes, finished.disk_bytes)
        if run.who in ("ours", "earlier"):
            timings = json.loads((folder / TIMINGS).read_text())
            result.backend = timings["backend"]
            result.figures = timings.get("figures", [])
            for key, stages in (("stages", result.stages), ("backend_stages", result.backend_stages)):
                for name, seconds in timings[key].items():
                    stages.setdefault(name, []).append(seconds)
