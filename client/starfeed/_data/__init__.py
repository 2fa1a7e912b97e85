"""Users' arrays and microscope files, written in a form that the daemon reads."""
