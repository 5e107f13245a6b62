"""The HTTP endpoint, the Label Studio backend, and in `page` the labelling page."""
