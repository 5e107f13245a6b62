"""Building blocks that several heads may own."""
