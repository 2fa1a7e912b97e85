"""`starfeed.jax`."""

import numpy as np
import pytest

from support.processes import PATIENCE, client, free_address

pytestmark = pytest.mark.slow


def run(script, *arguments):
    """JAX's threads and its count of devices stay out of this process."""
    with client(script, *arguments) as process:
        output, log = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0, log
    return output.split()


def test_kept_batches_are_sharded_and_stay_right(config):
    script = """
        import jax, numpy as np
        jax.config.update("jax_num_cpu_devices", 2)
        feed = starfeed.local(sys.argv[1])
        sharding = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "b"), jax.P("b"))
        for place in (None, sharding):
            batches = starfeed.jax.batches(feed, sharding=place, count=30, with_labels=True)
            kept = [next(batches)]
            print(batches.state()["index"], len(kept[0]["dist"].devices()))
            kept += batches
            for arrays, batch in zip(kept, feed.stream(0, 30, with_labels=True), strict=True):
                assert arrays.pop("dataset").tolist() == [0, 0]
                assert arrays.keys() == {"image", "prob", "dist", "dist_mask", "labels"}
                for name, array in arrays.items():
                    np.testing.assert_array_equal(array, getattr(batch, name))
        validation = starfeed.jax.batches(feed, split="validation")
        print(batches.stats().batches, len([*validation, *validation]))
    """
    assert run(script, config) == ["1", "1", "1", "2", "30", "4"]


def test_two_processes_make_one_global_batch(feed):
    script = """
        import jax
        feed, meeting, rank = starfeed.connect(sys.argv[1]), sys.argv[2], int(sys.argv[3])
        jax.distributed.initialize(meeting, 2, rank, coordinator_bind_address=meeting)
        sharding = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "b"), jax.P("b"))
        image = next(starfeed.jax.batches(feed, sharding=sharding))["image"]
        print("result", len(image), image.addressable_data(0).mean())
    """
    common = script, feed.address, free_address()
    with client(*common, 0) as first, client(*common, 1) as second:
        for rank, process in enumerate((first, second)):
            output, log = process.communicate(timeout=PATIENCE)
            assert "result" in output, log
            size, mean = map(float, output.split("result")[1].split())
            np.testing.assert_allclose([size, mean], [4, feed.batch(rank).image.mean()], rtol=1e-4)
