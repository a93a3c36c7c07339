"""The choice of backend, and several GPUs in one process."""

import pytest

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def test_auto_says_in_one_line_why_it_took_the_cpu(run, small_set):
    done = run("-i", small_set.xmd, "-o", "map.mrc", env=NO_GPU)
    (line,) = (line for line in done.stderr.splitlines() if "using the CPU" in line)
    assert line.split("usable: ")[1] in run("devices", env=NO_GPU, status=1).stdout


@pytest.mark.parametrize("options", [["--backend", "gpu"], ["--device", "0"], ["--device", "0", "1"]])
def test_a_gpu_that_was_asked_for_is_required(run, small_set, tmp_path, options):
    done = run("-i", small_set.xmd, "-o", "map.mrc", *options, env=NO_GPU, status=1)
    assert done.stderr.split("no usable GPU: ")[1].strip() in run("devices", env=NO_GPU, status=1).stdout
    assert not list(tmp_path.iterdir())


@pytest.mark.gpu
def test_a_device_that_does_not_exist_is_named(run, small_set):
    assert "99" in run("-i", small_set.xmd, "-o", "map.mrc", "--device", 0, 99, status=1).stderr


@pytest.mark.gpu
@pytest.mark.allow("symmetry")
def test_a_device_named_twice_gives_the_same_maps_and_repeats_its_bits(run, noisy_set, assert_same_maps, tmp_path):
    job = ["-i", noisy_set.star, "--ctf", "--half_maps", "--class", "all", "--sym", "d2"]
    run(*job, "-o", "one.mrc", "--device", 0)
    run(*job, "-o", "two.mrc", "--device", 0, 0, "--thr", 1)
    run(*job, "-o", "again.mrc", "--device", 0, 0, "--thr", 8)
    assert_same_maps("two", "one", 9)
    first, second = ((tmp_path / f"{stem}_class002.mrc").read_bytes()[1024:] for stem in ("two", "again"))
    assert first == second


@pytest.mark.gpu
def test_two_devices_give_the_audit_of_one(run, noisy_set, assert_same_audit):
    job = ["-i", noisy_set.star, "--class", "all", "--reweight", "--bufferSize", 64]
    run(*job, "-o", "one.mrc", "--device", 0)
    run(*job, "-o", "two.mrc", "--device", 0, 0)
    assert_same_audit("two", "one")
