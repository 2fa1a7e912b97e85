"""The state machine of a daemon's health, over random orders of events."""

import itertools
import random

import pytest

import starfeed
from starfeed._cluster import health
from starfeed._cluster.health import Health, State, Timeouts, advance, reason_to_give_up
from starfeed._rpc.channel import Busy
from starfeed.v1 import starfeed_pb2 as pb

ANSWERS = {
    State.LOADING: health.Answered(pb.GetStatusResponse(state="STATE_LOADING")),
    State.SERVING: health.Answered(pb.GetStatusResponse(state="STATE_SERVING", data={})),
    State.DRAINING: health.Answered(pb.GetStatusResponse(state="STATE_DRAINING", data={})),
}
EVENTS = [
    *ANSWERS.values(),
    health.Suspected("broken"),
    health.Unanswered("silent"),
    health.Refused(starfeed.ConfigError("wrong token")),
    health.CallFailed(Busy("full")),
    health.CallFailed(starfeed.DataError("bad file")),
]
WITH_ERROR = {State.REFUSED, State.BUSY, State.FAILED}


def histories(seed):
    chance = random.Random(seed)
    while True:
        events = chance.choices(EVENTS, k=chance.randrange(7))
        yield events, list(itertools.accumulate(events, advance, initial=Health()))


def test_every_order_of_events_gives_a_sound_state():
    seen = set()
    for events, healths in itertools.islice(histories(0), 5000):
        now = healths[-1]
        seen.add(now.state)
        assert now.has_answered == any(isinstance(e, health.Answered) for e in events)
        assert (now.error is not None) == (now.state in WITH_ERROR)
        if now.state in ANSWERS:  # Only as the latest event of its own says.
            of_daemon = [event for event in events if not isinstance(event, health.CallFailed)]
            assert of_daemon[-1] is ANSWERS[now.state]
        if now.state in (State.BUSY, State.FAILED):  # A daemon that drains is waited for.
            assert now.status.state == now.status.STATE_SERVING
        if now.state in (State.LOST, State.UNREACHABLE):
            assert (now.status, now.has_answered) == (None, now.state == State.LOST)
        # No history keeps a daemon that answers out of use, or one that broke in use.
        assert advance(now, ANSWERS[State.SERVING]).state == State.SERVING
        assert advance(now, health.Suspected("")).status is None
    assert seen == set(State)


@pytest.mark.parametrize("waits_for_others", [True, False])
def test_when_to_give_up(waits_for_others):
    chance, daemons = random.Random(1), histories(2)
    timeouts = Timeouts(silence=30, busy=1, waits_for_others=waits_for_others)
    for _ in range(5000):
        healths = [next(daemons)[1][-1] for _ in range(chance.randrange(4))]
        states = {each.state for each in healths}
        at_once = reason_to_give_up(healths, timeouts, 0, 0, "them")
        can_improve = states - {State.REFUSED, State.FAILED, State.UNREACHABLE}
        if waits_for_others or State.FAILED not in states:
            assert bool(at_once) == bool(states & WITH_ERROR and not can_improve)
        else:
            assert bool(at_once) == states.isdisjoint({State.SERVING, State.BUSY})
        assert not at_once or at_once in [each.error for each in healths]
        assert bool(at_once) == bool(reason_to_give_up(healths[::-1], timeouts, 0, 0, "them"))
        is_full = State.BUSY in states and State.SERVING not in states
        assert bool(reason_to_give_up(healths, timeouts, 2, 29, "them")) == bool(at_once or is_full)
        assert reason_to_give_up(healths, timeouts, 30, 30, "them")
        assert reason_to_give_up(healths, timeouts._replace(silence=None), 0, 1e9, "") is at_once
