"""A Frealign table with the keywords that it needs."""

import pytest

import phantom
from inputs.test_cistem import cistem_rows, par_text

recfourier = pytest.importorskip("recfourier")
pytestmark = pytest.mark.filterwarnings("ignore::recfourier.Notice")


def test_a_parameter_file_gives_the_map_of_relions_table(small_ctf_set, tmp_path):
    table = tmp_path / "run_9_r1.par"
    table.write_text(par_text(cistem_rows(small_ctf_set.star_blocks()["particles"]), 16))
    microscope = {"voltage": phantom.VOLTAGE_KV, "cs": phantom.CS_MM, "amplitude_contrast": phantom.AMPLITUDE_CONTRAST}
    found = recfourier.reconstruct(table, stack=small_ctf_set.stack, **microscope)
    assert phantom.difference(found.map, recfourier.reconstruct(small_ctf_set.star).map) < 1e-3
    with pytest.raises(recfourier.Error, match="stack"):
        recfourier.reconstruct(table, **microscope)
