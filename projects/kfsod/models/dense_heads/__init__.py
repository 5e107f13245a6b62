"""Region proposal heads, conditioned on a class."""
