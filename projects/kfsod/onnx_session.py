"""Running an ONNX model of one image on the CPU."""

import os
from pathlib import Path

import numpy as np

#: The name of every model's input.
INPUT = "tile"

_FATAL_ONLY = 4


class Session:
    """ONNX Runtime, on `threads` threads. By default it heeds ``OMP_NUM_THREADS``."""

    def __init__(self, model: bytes | Path, threads: int | None = None) -> None:
        # By default the runtime reports to its makers. It reads this setting on import.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        wanted = os.environ.get("OMP_NUM_THREADS", "")
        options.intra_op_num_threads = threads or (int(wanted) if wanted.isdigit() else 0)
        options.log_severity_level = _FATAL_ONLY  # Errors are raised as well.
        # Idle threads would spin, and take the cores from decoding and drawing.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # On processors without VNNI, the fastest 8-bit products would overflow.
        options.add_session_config_entry("session.x64quantprecision", "1")
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map

    def __call__(self, tile: np.ndarray) -> list[np.ndarray]:
        return self._session.run(None, {INPUT: tile})
