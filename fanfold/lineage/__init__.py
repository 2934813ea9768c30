"""Where data came from and what a run did. All of it derives from the raw plan and the stats."""
