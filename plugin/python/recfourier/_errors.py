class Error(RuntimeError):
    """A run that failed. The command line gives the same message, and exit status 1."""

    __module__ = "recfourier"


class UsageError(Error, ValueError):
    """An option or array that is malformed, out of range or in conflict. The command line's exit status is 2."""

    __module__ = "recfourier"


class Notice(UserWarning):
    """Something unusual was assumed or ignored."""

    __module__ = "recfourier"


class MapWarning(UserWarning):
    """Something was left out, a figure is withheld, or the data are poor. With `strict=True` it also raises Error."""

    __module__ = "recfourier"
