"""Turns what a network predicts into objects. It needs no framework and no running daemon."""

from starfeed.decode._flows import cellpose
from starfeed.decode._objects import Objects
from starfeed.decode._stars import stardist

__all__ = ["Objects", "cellpose", "stardist"]
