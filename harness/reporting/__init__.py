"""Tables, the leaderboard page and snapshots, all made from run records."""
