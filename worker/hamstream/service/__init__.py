"""A running process: start-up checks, its tasks, and the supervisor of several processes."""
