"""A daemon's health as a state machine, and when to give up on all daemons. Both are pure."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from starfeed._base.errors import Error, Unavailable
from starfeed._rpc.channel import Busy
from starfeed.v1 import starfeed_pb2 as pb


class State(enum.Enum):
    CONNECTING = enum.auto()
    UNREACHABLE = enum.auto()
    """It has never answered, so it may not exist."""
    LOST = enum.auto()
    """It has answered before, so it may come back."""
    LOADING = enum.auto()
    SERVING = enum.auto()
    DRAINING = enum.auto()
    REFUSED = enum.auto()
    """By this client or by the daemon: the token, TLS, the data or the recipe is wrong."""
    BUSY = enum.auto()
    """It has no room for one caller's call just now."""
    FAILED = enum.auto()
    """It has failed one caller's call."""


@dataclass(frozen=True)
class Health:
    state: State = State.CONNECTING
    status: pb.GetStatusResponse | None = None
    """While it answers."""
    error: Error | None = None
    """Why it is REFUSED, BUSY or FAILED."""
    problem: str = "no answer"
    """Why it last gave no answer."""
    has_answered: bool = False


class Answered(NamedTuple):
    status: pb.GetStatusResponse


class Suspected(NamedTuple):
    """A call has broken, so the daemon must answer before it gets another."""

    problem: str


class Unanswered(NamedTuple):
    problem: str


class Refused(NamedTuple):
    error: Error


class CallFailed(NamedTuple):
    """It holds for one caller, which applies it to its own view of the daemon."""

    error: Error


Event = Answered | Suspected | Unanswered | Refused | CallFailed


def advance(health: Health, event: Event) -> Health:
    """The one place that changes a state."""
    match event:
        case Answered(status):
            state = State.SERVING if status.HasField("data") else State.LOADING
            state = State.DRAINING if status.state == status.STATE_DRAINING else state
            return Health(state, status, None, health.problem, has_answered=True)
        case Suspected(problem) if health.status is None:
            return health
        case Suspected(problem) | Unanswered(problem):
            state = State.LOST if health.has_answered else State.UNREACHABLE
            return Health(state, None, None, problem, health.has_answered)
        case Refused(error):
            return replace(health, state=State.REFUSED, error=error)
        case CallFailed(error) if health.state == State.SERVING:
            state = State.BUSY if isinstance(error, Busy) else State.FAILED
            return replace(health, state=state, error=error)
    return health


class Timeouts(NamedTuple):
    silence: float | None
    """The seconds for which no usable daemon may answer. None is for ever."""
    busy: float
    """The seconds to wait in all, if only full daemons are there."""
    waits_for_others: bool
    """Whether to wait for daemons that may yet serve, once all that do have failed."""


def reason_to_give_up(
    healths: Sequence[Health], timeouts: Timeouts, waited: float, silence: float, name: str
) -> Error | None:
    """`name` is that of all the daemons. The times are in seconds."""

    def first(*states: State) -> Health | None:
        return next((health for health in healths if health.state in states), None)

    busy, failed = first(State.BUSY), first(State.FAILED)
    may_yet_serve = first(State.CONNECTING, State.LOST, State.LOADING, State.DRAINING)
    if not first(State.SERVING):
        if busy and waited > timeouts.busy:
            return Unavailable(str(busy.error))
        if failed and not busy and not timeouts.waits_for_others:
            return failed.error
        if (final := first(State.REFUSED) or failed) and not busy and not may_yet_serve:
            return final.error
    if timeouts.silence is None or silence < timeouts.silence:
        return None
    span = f"at {name} for {timeouts.silence:g} s"
    if unusable := first(State.REFUSED, State.BUSY, State.FAILED):
        return Unavailable(f"no Starfeed daemon could be used {span}: {unusable.error}")
    reason = healths[0].problem if healths else "no address is listed under that name"
    return Unavailable(
        f"no Starfeed daemon has answered {span} ({reason}): check the address, or start one "
        "with `starfeed serve CONFIG`."
    )
