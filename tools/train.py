"""The same as `kfsod train`."""

import sys

from kfsod.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
