"""The one engine that a model's entry points share."""

from __future__ import annotations

from collections import Counter

from .._native import Interpreter, Model

PRIMARY_SUBGRAPH = 0


class Session:
    """Creates the engine when it is first needed, because LiteRT describes a model even if it cannot run it."""

    def __init__(self, model: Model, threads: int, keeps_every_tensor: bool) -> None:
        self.keeps_every_tensor = keeps_every_tensor
        self.engine: Interpreter | None = None
        self._model = model
        self._threads = threads
        self._selected: str | None = None

    def select(self, signature: str | None) -> Interpreter:
        if self.engine is None and self.keeps_every_tensor:
            self.engine = _fetching_every_tensor(self._model, self._threads)
        elif self.engine is None:
            self.engine = Interpreter(self._model, signature=signature, threads=self._threads)
            self._selected = signature
        if signature != self._selected:
            self.engine.select_signature(signature)
            self._selected = signature
        return self.engine


def _fetching_every_tensor(model: Model, threads: int) -> Interpreter:
    """Fetches go by name, so this leaves out the tensors that have none of their own."""
    uses = Counter(info.tensor_name for info in model.tensors)
    for info in model.outputs:
        if uses[info.tensor_name] != 1:
            raise RuntimeError(f"cannot preserve all tensors: output {info._number} has no name of its own")
    written = [info for _, _, outputs in model._primary_nodes() for info in outputs]
    names = [info.tensor_name for info in model.outputs + written if uses[info.tensor_name] == 1]
    updates = _updates_of_inputs(model)
    engine = Interpreter(model, fetches=list(dict.fromkeys([*names, *updates])), threads=threads)
    for update, variable in updates.items():
        engine.carry(update, variable)
    return engine


def _updates_of_inputs(model: Model) -> dict[str, str]:
    """The inputs that are variables, by the names of their next values. An engine with fetches does not carry them."""
    in_file = {info.tensor_name for info in model._subgraph_tensors(PRIMARY_SUBGRAPH)}
    added = {info.tensor_name for info in model.tensors} - in_file
    updates = {f"{info.tensor_name}/next": info.tensor_name for info in model.inputs}
    return {update: variable for update, variable in updates.items() if update in added}
