"""The other projects that Starfeed is measured beside."""
