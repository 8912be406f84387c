"""`python -m hyprl_training` is the `hyprl` command."""

from .cli import main

raise SystemExit(main())
