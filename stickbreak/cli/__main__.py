"""``python -m stickbreak.cli``."""

import sys

from stickbreak.cli.main import main

sys.exit(main())
