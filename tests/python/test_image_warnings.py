"""A Reconstructor judges its images as a run does."""

import re

import numpy as np
import pytest

import phantom
import recfourier


def test_constant_and_bright_images_are_told_over_all_insertions(small_set, fast_backend):
    images, angles, shifts = small_set.images.astype(np.float32), small_set.angles, small_set.shifts
    reconstructor = recfourier.Reconstructor(24, backend=fast_backend)
    reconstructor.insert(np.zeros_like(images[:3]), angles[:3], weights=np.array([0, 1, 1]))
    with pytest.raises(recfourier.Error, match="every image is constant"):
        reconstructor.finish()

    reconstructor.insert(images, angles, shifts)
    with pytest.warns(recfourier.MapWarning, match="2 of 202 images are constant and left out: images 1, 2,"):
        result = reconstructor.finish()
    assert result.images == 200
    assert phantom.error(result.map, small_set.truth) < 0.02

    reconstructor.insert(images[:1] / 1000, angles[:1])
    with pytest.warns(recfourier.MapWarning):
        assert re.search("far fainter.*image 203,", reconstructor.finish().warnings[0])

    reconstructor.insert(1000 * images[:1], angles[:1])
    with pytest.raises(recfourier.Error, match=r'far brighter.*image 204,.*allow="images"'):
        reconstructor.finish()

    reconstructor.clear()
    reconstructor.insert(images, angles, shifts)
    assert not reconstructor.finish().warnings


def test_a_bright_image_is_kept_when_allowed(small_set):
    images = small_set.images.copy()
    images[0] *= 1000
    reconstructor = recfourier.Reconstructor(24, backend="cpu", allow="images")
    reconstructor.insert(images, small_set.angles, small_set.shifts)
    result = reconstructor.finish()
    assert result.images == 200
    assert any("overruled" in line and "image 0," in line for line in result.notices)
