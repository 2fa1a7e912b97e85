"""What every layer uses: errors, checks of arguments, and threads that Ctrl-C cannot harm."""
