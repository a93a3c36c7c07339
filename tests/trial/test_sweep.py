"""Sound realistic sets of every kind pass, and each fault is caught in them.

With RECFOURIER_SWEEP=full it crosses all the kinds with all the counts, which takes some five minutes on one core.
"""

import itertools
import os

import pytest

from trial_faults import FAULTS, remarks, spoiled

IS_FULL = os.environ.get("RECFOURIER_SWEEP") == "full"

# The options of simulate, and those of the run.
SPECIMENS = {
    "plain": ((), ()),
    "weak": (("--snr", 0.015), ()),
    "c3": (("--sym", "c3"), ("--sym", "c3")),
    "d7": (("--sym", "d7"), ("--sym", "d7")),
    "i2": (("--sym", "i2"), ("--sym", "i2")),
    "classes": (("--classes", 3), ("--class", "all")),
    "helix": (("--helix", "65,9"), ("--helix", 65, 9, 3)),
    "stain": (("--stain", "--snr", 0.3), ()),
    "phase_plate": (("--phase_plate",), ()),
    "tilts": (("--tilts", 21, "--snr", 0.02), ("--particle_box", 40)),
}
VIEWS = {"even": 0, "half_top": 0.5, "top": 0.95}
COUNTS = [100, 300, 1000, 3000]


def sound_cases():
    """In CI, every kind of specimen has even views once and uneven ones once, and the counts go round."""
    if IS_FULL:
        yield from itertools.product(SPECIMENS, VIEWS, COUNTS)
        yield from ((specimen, "even", 20000) for specimen in ("plain", "weak", "d7", "classes"))
        return
    for index, specimen in enumerate(SPECIMENS):
        yield specimen, "even", 1000
        yield specimen, ["half_top", "top"][index % 2], COUNTS[index // 2 % 2]
    yield "weak", "even", 20000


def fault_cases():
    specimens = ["plain", "c3", "classes", "helix", "stain", "phase_plate"]
    if IS_FULL:
        cases = itertools.product(specimens, ["even", "half_top"], FAULTS)
    else:
        cases = [(specimen, "even", fault) for specimen, fault in zip(itertools.cycle(specimens[1:]), FAULTS)]
        cases += [(specimen, "even", "shuffled") for specimen in ("classes", "helix")]
        cases += [("stain", "even", fault) for fault in ("nanometres", "flipped", "corrected")]
    return list(dict.fromkeys(cases))


def table_of(simulated, specimen, views, count):
    """A tilt series has that many images."""
    particles = max(count // 21, 4) if specimen == "tilts" else count
    return simulated(
        *SPECIMENS[specimen][0], "--box", 40, "--gaussians", 60, "--count", particles, "--preferred", VIEWS[views]
    )


@pytest.mark.parametrize(("specimen", "views", "count"), list(sound_cases()))
def test_a_sound_set_is_not_stopped(specimen, views, count, simulated, run, record_property):
    table = table_of(simulated, specimen, views, count)
    said = run("-i", table, "-o", "map.mrc", "--validate", *SPECIMENS[specimen][1]).stderr
    warnings = remarks(said, "Warning")
    record_property("warnings", warnings)
    assert not [line for line in warnings if "more symmetry" in line or "--invert_contrast" in line]
    # A hundred faint images may well have no resolution to give.
    assert views != "even" or [line for line in warnings if count > 100 or "no resolution" not in line] == []


@pytest.mark.parametrize(("specimen", "views", "fault"), list(fault_cases()))
def test_a_fault_is_caught_in_a_thousand_particles(specimen, views, fault, simulated, verdict, tmp_path):
    table = spoiled(table_of(simulated, specimen, views, 1000), fault, tmp_path / "bad.star")
    assert FAULTS[fault].said in verdict(table, *SPECIMENS[specimen][1], status=FAULTS[fault].status)


@pytest.mark.parametrize("views", ["even", "half_top"] if IS_FULL else ["even"])
@pytest.mark.parametrize("specimen", ["plain", "weak", "c3", "classes", "helix", "stain", "phase_plate"])
def test_a_lacking_symmetry_is_caught_in_a_thousand_particles(specimen, views, simulated, verdict):
    options = () if specimen == "c3" else SPECIMENS[specimen][1]
    said = verdict(table_of(simulated, specimen, views, 1000), *options, "--sym", "d3", status=1)
    assert f"--sym {'c3' if specimen == 'c3' else 'c1'} fits them" in said
