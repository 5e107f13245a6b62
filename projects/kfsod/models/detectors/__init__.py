"""Detectors: they join the parts and carry the class bank between them."""
