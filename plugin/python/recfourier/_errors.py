class Error(RuntimeError):
    """A run that failed. The command line gives the same message, and exit status 1."""

    __module__ = "recfourier"


class UsageError(Error, ValueError):
    """An option or array that is malformed, out of range or in conflict. The command line's exit status is 2."""

    __module__ = "recfourier"


class Notice(UserWarning):
    """Something that the user should know, which does not stop the run."""

    __module__ = "recfourier"


class MapWarning(Notice):
    """A reason to think that the map is wrong, with its cure. With `strict=True` it also raises Error."""

    __module__ = "recfourier"
