"""Reads what the program tells of a run."""

import re


def fact(done, name):
    """The first line of the summary that has this name, without the name."""
    return re.search(rf"^{name} +(.*)", done.stdout + done.stderr, re.MULTILINE)[1]
