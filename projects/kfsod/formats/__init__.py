"""Files in and out: label formats, class files, output folders. Nothing here needs torch."""
