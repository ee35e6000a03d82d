"""The error and the warning that stickbreak raises."""


class InputError(ValueError):
    """Data, a setting or a file cannot be used. The message names the cause."""


class CheckWarning(UserWarning):
    """A fit failed its check, so its results should not be trusted."""
