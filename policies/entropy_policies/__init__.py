"""The policy file, its runtime, the monitor, classical controllers and the bag layout."""

import os

# ONNX Runtime reports usage to its maker unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
