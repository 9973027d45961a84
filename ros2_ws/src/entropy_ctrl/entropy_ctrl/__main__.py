import sys

from entropy_ctrl.cli import main

sys.exit(main())
