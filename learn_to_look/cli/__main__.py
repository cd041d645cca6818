"""Runs the command as `python -m learn_to_look.cli`."""

from learn_to_look.cli import main

raise SystemExit(main())
