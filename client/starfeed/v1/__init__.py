"""The messages of the protocol, generated from starfeed.proto by `./run stubs`."""
