"""The TypedDicts that inform editors, against the option table."""

import pytest

recfourier = pytest.importorskip("recfourier")


def is_taken(keyword, command):
    try:
        recfourier._native.Options([(keyword, [])], command)
    except recfourier.UsageError as error:
        return "does not take" not in str(error)
    return True


@pytest.mark.parametrize(
    ("typed", "command"),
    [("TableOptions", "RECONSTRUCT"), ("MapOptions", "RECONSTRUCTOR"), ("ValidateOptions", "VALIDATE")],
)
def test_each_function_names_the_options_that_it_takes(typed, command):
    native = recfourier._native
    taken = {keyword for keyword in native.VALUE_COUNTS if is_taken(keyword, getattr(native, command))}
    named = {keyword.rstrip("_") for keyword in getattr(recfourier._options, typed).__annotations__}
    # These two are parameters of the functions.
    assert named - {"input", "box"} == taken - {"input", "box"}
