"""Every message says what is wrong, where, and what to do."""

import logging

log = logging.getLogger("starfeed")


class Error(Exception):
    """The base of Starfeed's errors."""

    __module__ = "starfeed"


class ConfigError(Error, ValueError):
    """A key or an argument is unknown or has an impossible value."""

    __module__ = "starfeed"


class DataError(Error):
    """A file is missing, unreadable or does not fit the others."""

    __module__ = "starfeed"


class DeviceError(Error):
    """The device that should make the batches cannot be used."""

    __module__ = "starfeed"


class Unavailable(Error):
    """The daemon cannot be reached, or has ended."""

    __module__ = "starfeed"
