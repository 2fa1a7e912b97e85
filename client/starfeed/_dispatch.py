"""Which daemon gets which batch: each goes to the one that would finish it first."""

import heapq
from collections.abc import Sequence

from starfeed._session import Order, Session

_LEAST_SECONDS = 1e-5


def dispatch(orders: Sequence[Order], sessions: list[Session], now: float) -> None:
    """Asks for the orders that no daemon has, or only a late one."""
    # If all are late, the batches are just slow.
    prompt = [session for session in sessions if not session.pace.is_late(now)] or sessions
    unassigned = [
        order
        for order in orders
        if not order.is_filled and not any(session in prompt for session in order.asked_of)
    ]
    if not unassigned or not prompt:
        return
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
        if len(share) < prompt[i].room(urgent=order is orders[0]):
            share.append(order)
    for session, share in shares.items():
        if share:
            session.pace.asked(len(share), now)
            session.ask(share)
