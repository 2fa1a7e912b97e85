"""Whole images, from whichever daemon delivers."""

import time

from starfeed._cluster.call_failures import CallFailures
from starfeed._cluster.daemon_pool import TICK_SECONDS, DaemonPool, Waiter
from starfeed._rpc.image_call import WholeImage, get_image
from starfeed.v1 import starfeed_pb2 as pb


def fetch_image(pool: DaemonPool, request: pb.GetImageRequest) -> WholeImage:
    waiter, failures = Waiter(pool), CallFailures()
    while True:
        pool.check_usable()
        for instance, daemon in pool.serving.items():
            if failures.may_try(instance):
                result = get_image(daemon.check.channel, daemon.status.data, request)
                if not isinstance(result, BaseException):
                    return result
                failures.record(daemon, result)
        waiter.check(failures.events, waits_for_others=False)
        time.sleep(TICK_SECONDS)
