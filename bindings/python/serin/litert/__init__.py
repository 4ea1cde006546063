"""The API of `ai_edge_litert.interpreter` and `tflite_runtime.interpreter`, on Serin.

`docs/from-litert.md` lists what differs.
"""

from ._delegates import Delegate, load_delegate
from ._interpreter import Interpreter, InterpreterWithCustomOps, OpResolverType, SignatureRunner

__all__ = ["Delegate", "Interpreter", "InterpreterWithCustomOps", "OpResolverType", "SignatureRunner", "load_delegate"]
