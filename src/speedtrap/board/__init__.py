"""The leaderboard site, made from records alone."""
