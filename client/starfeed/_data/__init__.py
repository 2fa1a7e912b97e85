"""Users' own arrays: written for the daemon, or prepared as it would."""
