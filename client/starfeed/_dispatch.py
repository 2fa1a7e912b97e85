"""Which daemon gets which batch: each goes to the one that would finish it first."""

import heapq
from collections.abc import Sequence

from starfeed._session import Order, Session

_LEAST_SECONDS = 1e-5


def dispatch(orders: Sequence[Order], sessions: list[Session], now: float) -> None:
    """Asks for the orders that no daemon has, or only a late one."""
    # If all are late, the batches are just slow.
    prompt = [session for session in sessions if not session.pace.is_late(now)] or sessions
    unassigned = [o for o in orders if not o.is_filled and o.asked_of.isdisjoint(prompt)]
    if not unassigned or not prompt:
        return
    first = orders[0]
    if len(prompt) == 1:
        shares = {prompt[0]: unassigned[: prompt[0].room(urgent=unassigned[0] is first)]}
    else:
        shares = _share_out(unassigned, first, prompt, now)
    for session, share in shares.items():
        if share:
            session.pace.asked(len(share), now)
            session.ask(share)


def _share_out(
    unassigned: list[Order], first: Order, prompt: list[Session], now: float
) -> dict[Session, list[Order]]:
    known = [session.pace.seconds(now) for session in prompt]
    hoped = min((seconds for seconds in known if seconds is not None), default=1)
    costs = [max(hoped if seconds is None else seconds, _LEAST_SECONDS) for seconds in known]
    finishes = [((s.pace.in_flight + 1) * costs[i], i) for i, s in enumerate(prompt)]
    heapq.heapify(finishes)
    shares: dict[Session, list[Order]] = {}
    for order in unassigned:
        finish, i = finishes[0]
        heapq.heapreplace(finishes, (finish + costs[i], i))
        # An order waits for a fast daemon that is full, so a slow one gets those far ahead.
        share = shares.setdefault(prompt[i], [])
        if len(share) < prompt[i].room(urgent=order is first):
            share.append(order)
    return shares
