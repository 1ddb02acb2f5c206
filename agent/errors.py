"""Errors that a user can mend."""


class UserError(Exception):
    """A mistake in a config, a file or a command. Its text is one line that names the cause."""


class NotRunningError(UserError):
    """No agent answers on the control socket."""
