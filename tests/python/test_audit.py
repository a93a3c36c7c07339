"""audit=True and reweight=True."""

import pickle

import numpy as np
import pytest
import starfile

from audit.sets import COUNT, Dirty, column

recfourier = pytest.importorskip("recfourier")


def test_result_holds_and_saves_what_the_command_line_writes(run, tmp_path):
    data = Dirty(tmp_path / "data")
    run("-i", data.table, "-o", "line.mrc", "--reweight", "--select", "rlnAngleTilt>30", "--backend", "cpu")
    done = []
    result = recfourier.reconstruct(
        starfile.read(data.table),
        reweight=True,
        select="rlnAngleTilt>30",
        backend="cpu",
        progress=lambda count, total: done.append(count / total),
    )
    assert (done, done[-1]) == (sorted(done), 1)
    audit = result.audit
    assert list(audit.rows) == list(np.arange(COUNT)[data.data.angles[:, 1] > 30])
    assert sum(each.particles for each in audit.micrographs) == len(audit.rows)
    result.save(tmp_path / "saved.mrc")
    for label, values in {"rfScale": audit.scale, "rfScaleError": audit.scale_error, "rfNoise": audit.noise}.items():
        for stem in ("line", "saved"):
            np.testing.assert_allclose(column(tmp_path / f"{stem}_particles.star", label), values, atol=1e-4)

    copy = pickle.loads(pickle.dumps(result))
    assert np.array_equal(copy.audit.scale, audit.scale)
    assert copy.audit.micrographs == audit.micrographs
    copy.save(tmp_path / "copy.mrc")
    assert (tmp_path / "copy_micrographs.star").read_text() == (tmp_path / "saved_micrographs.star").read_text()
    assert recfourier.reconstruct(data.table, backend="cpu").audit is None
