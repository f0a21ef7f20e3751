"""``python -m skconn``."""

import sys

from skconn.cli import main

if __name__ == "__main__":
    sys.exit(main())
