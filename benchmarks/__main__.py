"""`python -m benchmarks` lists the benchmarks, and `python -m benchmarks NAME` runs one."""

import os
import sys

if __name__ == "__main__":
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command does, before NumPy is imported
    from benchmarks.runner import main

    sys.exit(main(sys.argv[1:]))
