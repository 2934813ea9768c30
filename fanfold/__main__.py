"""`python -m fanfold`."""

import sys

from fanfold.cli import main

sys.exit(main())
