"""The same as `kfsod publish`."""

import sys

from kfsod.cli import main

if __name__ == "__main__":
    sys.exit(main(["publish", *sys.argv[1:]]))
