"""`kfsod label`: the page's labels, its models, and its HTTP interface."""
