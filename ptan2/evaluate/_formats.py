"""The two kinds of exported file: making one from a traced program, and running it again."""

import io
import logging
import os
import warnings
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import torch
from torch.export import ExportedProgram

from ptan2._util import _checks, _nest
from ptan2.errors import InputError

_LARGEST_ONNX = 2_000_000_000
_OPSET = 18  # The lowest that torch writes, so that older runtimes can read the file.

Runner = Callable[[tuple[object, ...]], list[np.ndarray]]
"""From the inputs, as nests of tensors, to each array of the outputs."""


class Format(Protocol):
    def write(self, program: ExportedProgram, inputs: list[str], outputs: list[str]) -> bytes: ...

    def load(self, content: bytes) -> Runner: ...


class Pt2:
    def write(self, program: ExportedProgram, inputs: list[str], outputs: list[str]) -> bytes:
        # These would refuse float32 where the space says float64, though the net casts anyway.
        for node in list(program.graph.nodes):
            if node.target is torch.ops.aten._assert_tensor_metadata.default:
                program.graph.erase_node(node)
            node.meta.pop("stack_trace", None)  # It has this machine's paths.
        program.graph_module.recompile()
        torch.export.save(program, file := io.BytesIO())
        return file.getvalue()

    def load(self, content: bytes) -> Runner:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The given buffer is not writable")
            module = torch.export.load(io.BytesIO(content)).module()

        @torch.no_grad()
        def run(inputs: tuple[object, ...]) -> list[np.ndarray]:
            outputs = module(*inputs)
            return [tensor.numpy() for tensor in _nest.leaves(outputs)]

        return run


class Onnx:
    def __init__(self) -> None:
        # Without this, ONNX Runtime reports its use to its makers over the network.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        self._onnx, _, self._runtime = (
            _checks.import_extra(name, "Exporting to ONNX", "export")
            for name in ("onnx", "onnxscript", "onnxruntime")
        )

    def write(self, program: ExportedProgram, inputs: list[str], outputs: list[str]) -> bytes:
        if sum(tensor.nbytes for tensor in program.state_dict.values()) > _LARGEST_ONNX:
            raise InputError("This net has over 2 GB, which an ONNX file cannot hold. Try .pt2.")
        logger = logging.getLogger("torch.onnx")
        level = logger.level
        logger.setLevel(logging.ERROR)  # It would list each operator of torchvision that it skips.
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", FutureWarning)  # They are about torch's own code.
                converted: Any = torch.onnx.export(
                    program,
                    input_names=inputs,
                    output_names=outputs,
                    opset_version=_OPSET,
                    dynamo=True,
                    verbose=False,
                )
        except torch.onnx.OnnxExporterError as error:
            cause = str(error.__cause__ or error).partition("\n")[0][:300]
            raise InputError(f"ONNX cannot express this net, so try .pt2. ({cause})") from error
        finally:
            logger.setLevel(level)
        model = converted.model_proto
        _clear_notes(model)
        model.ir_version = self._onnx.helper.find_min_ir_version_for(model.opset_import)
        for value in (*model.graph.input, *model.graph.output):
            value.type.tensor_type.shape.dim[0].dim_param = "batch"
        return bytes(model.SerializeToString())

    def load(self, content: bytes) -> Runner:
        options = self._runtime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        try:
            session = self._runtime.InferenceSession(content, options, ["CPUExecutionProvider"])
        except Exception as error:  # Its errors have no common base.
            cause = str(error).partition("\n")[0][:300]
            raise InputError(f"ONNX Runtime cannot run this net, so try .pt2. ({cause})") from error
        names = [value.name for value in session.get_inputs()]

        def run(inputs: tuple[object, ...]) -> list[np.ndarray]:
            arrays = [tensor.numpy() for tensor in _nest.leaves(inputs)]
            return list(session.run(None, dict(zip(names, arrays, strict=True))))

        return run


def _clear_notes(message: Any) -> None:
    """Remove those on where each node came from, which have this machine's paths."""
    for field, value in message.ListFields():
        if field.name in ("doc_string", "metadata_props"):
            message.ClearField(field.name)
        elif field.message_type is not None:
            for part in [value] if hasattr(value, "ListFields") else value:
                _clear_notes(part)


FORMATS: dict[str, Callable[[], Format]] = {".pt2": Pt2, ".onnx": Onnx}
