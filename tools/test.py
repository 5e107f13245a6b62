"""The same as `kfsod test`."""

import sys

from kfsod.cli import main

if __name__ == "__main__":
    sys.exit(main(["test", *sys.argv[1:]]))
