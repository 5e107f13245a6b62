"""Second stages: they relate each proposal to a class."""
