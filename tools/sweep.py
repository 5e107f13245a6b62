"""The same as `kfsod sweep`."""

import sys

from kfsod.cli import main

if __name__ == "__main__":
    sys.exit(main(["sweep", *sys.argv[1:]]))
