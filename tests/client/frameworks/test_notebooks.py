"""Cells that are interrupted and run again, in a real IPython shell."""

import pytest

from support.processes import PATIENCE, client

SCRIPT = """
    import psutil, signal
    from IPython.core.interactiveshell import InteractiveShell

    def interrupt(x, y):
        interrupt.calls += 1
        if interrupt.calls == 5:
            os.kill(os.getpid(), signal.SIGINT)
        return x, y

    signal.signal(signal.SIGINT, signal.default_int_handler)
    shell = InteractiveShell.instance(user_ns={"interrupt": interrupt, "config": sys.argv[1]})
    shell.run_cell("import starfeed, numpy as np")
    for _ in range(3):
        interrupt.calls = 0
        assert isinstance(shell.run_cell(sys.argv[2]).error_in_exec, KeyboardInterrupt)
    deadline = time.monotonic() + 10
    while len(psutil.Process().children()) > int(sys.argv[3]) and time.monotonic() < deadline:
        time.sleep(0.1)
    print("daemons:", len(psutil.Process().children()))
"""
MODEL = """
from stardist.models import Config2D, StarDist2D
tiny = Config2D(unet_n_depth=1, unet_n_filter_base=2, train_patch_size=(16, 16))
model = StarDist2D(tiny, basedir=None)
X = [np.eye(16, dtype=int)]
"""
LOCAL = "feed = starfeed.local(config)\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cell", "daemons"),
    [
        (LOCAL + "for batch in feed.stream(augmenter=interrupt): pass", 1),
        (MODEL + LOCAL + "starfeed.stardist.train(model, feed, augmenter=interrupt)", 1),
        (MODEL + "starfeed.stardist.train_arrays(model, X, X, (X, X), augmenter=interrupt)", 0),
    ],
    ids=["loop", "train", "train_arrays"],
)
def test_only_the_daemon_of_a_feed_that_is_still_named_is_left(
    config, tmp_path, monkeypatch, cell, daemons
):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    with client(SCRIPT, config, cell, daemons) as process:
        output, log = process.communicate(timeout=2 * PATIENCE)
    assert f"daemons: {daemons}" in output.splitlines()[-1:], log
