"""Images, boxes, examples and the search, in NumPy and OpenCV. Nothing here needs torch."""
