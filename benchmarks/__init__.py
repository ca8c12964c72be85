"""Polyseme beside its peers. docs/performance.md has the method and the current figures."""

import os

os.environ |= {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
os.environ |= dict.fromkeys(["OPENVINO_TELEMETRY_OPTOUT", "NNCF_CI", "ORT_DISABLE_TELEMETRY"], "1")
