"""``python -m kfsod``."""

from kfsod.cli import main

raise SystemExit(main())
