"""Every message says what is wrong, where, and what to do."""

import logging

log = logging.getLogger("starfeed")


class Error(Exception):
    """The base of Starfeed's errors."""


class ConfigError(Error, ValueError):
    """A key or an argument is unknown or has an impossible value."""


class DataError(Error):
    """A file is missing, unreadable or does not fit the others."""


class DeviceError(Error):
    """The device that should make the batches cannot be used."""


class Unavailable(Error):
    """The daemon cannot be reached, or has ended."""


# Tracebacks then show the names under which users catch them.
for _kind in (Error, *Error.__subclasses__()):
    _kind.__module__ = "starfeed"
