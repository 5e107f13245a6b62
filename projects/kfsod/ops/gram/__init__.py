"""The integral Gram op: its entry points, its three schemes, and the choice among them."""
