"""Necks: from backbone stages to the maps that the heads read."""
