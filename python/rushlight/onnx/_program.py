"""ONNXProgram: a graph and the options that it is translated with. Each use translates it with those of the moment."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .. import _C
from .._C import Tensor
from ._options import Options

if TYPE_CHECKING:
    from ..export import ExportedProgram
    from ._model import Model


def required(package: str) -> Any:
    try:
        return importlib.import_module(package)
    except ModuleNotFoundError as error:
        if error.name != package:
            raise
        raise ModuleNotFoundError(f"torch.onnx needs a package: pip install {package}", name=package) from None


def _default_session(model: str | bytes) -> Any:
    return required("onnxruntime").InferenceSession(model, providers=["CPUExecutionProvider"])


class ONNXProgram:
    """A model as ONNX. It shares the module's weights, and calling it runs it in ONNX Runtime."""

    def __init__(self, exported_program: ExportedProgram, lowered: ExportedProgram, options: Options) -> None:
        self.exported_program = exported_program
        self._lowered = lowered
        self._configure(options)

    def _translated(self, options: Options) -> Model:
        from ._model import translate

        return translate(self._lowered, options)

    def _configure(self, options: Options) -> None:
        """An op with no ONNX form is refused here, before anything is written."""
        self._outline = self._translated(options).outline
        self._options = options
        self.release()

    def __repr__(self) -> str:
        return f"ONNXProgram:\n{required('onnx').printer.to_text(self._outline)}"

    # ---- The model

    @property
    def model_proto(self) -> Any:
        """A new onnx.ModelProto, with the weights in it."""
        from ._files import with_weights

        return with_weights(self._translated(self._options))

    def save(
        self,
        destination: Any,
        *,
        include_initializers: bool = True,
        keep_initializers_as_inputs: bool = False,
        external_data: bool | None = None,
    ) -> None:
        """Writes a path or a binary file. Weights that are not included become inputs.

        With `external_data`, or when they pass the format's 2 GB, they go to `destination` + ".data".
        """
        from ._files import save

        are_inputs = keep_initializers_as_inputs or not include_initializers
        options = self._options._replace(weights_are_inputs=are_inputs, has_weights=include_initializers)
        save(self._translated(options), destination, external_data)

    def optimize(self) -> None:
        """From now on weights are stored as the graph reads them, as with `export(..., optimize=True)`."""
        self._configure(self._options._replace(folds=True))

    def apply_weights(self, state_dict: Mapping[str, Tensor]) -> None:
        """Replaces weights, by their names in the module's state_dict. The module does not change."""
        own = self._lowered.constants | self._lowered.state_dict
        for name, t in state_dict.items():
            if name not in own:
                raise ValueError(f"apply_weights: the model has no weight '{name}'")
            if (t.shape, t.dtype) != (own[name].shape, own[name].dtype):
                raise ValueError(f"apply_weights: '{name}' must be {own[name].dtype} of shape {list(own[name].shape)}")
        tied = self._lowered._last.notes["tied"]
        weights = {**self._options.weights, **{tied.get(name, name): t for name, t in state_dict.items()}}
        self._configure(self._options._replace(weights=weights))

    def rename_axes(self, rename_mapping: Mapping[str, str]) -> None:
        """Gives free sizes of the inputs and outputs other names."""
        graph, earlier = self._outline.graph, self._options.renamed_axes
        shown = {dim.dim_param for value in (*graph.input, *graph.output) for dim in value.type.tensor_type.shape.dim}
        if unknown := rename_mapping.keys() - shown:
            raise ValueError(f"rename_axes: the model has no free size called {sorted(unknown)}")
        renamed = {**rename_mapping, **{old: rename_mapping.get(new, new) for old, new in earlier.items()}}
        self._configure(self._options._replace(renamed_axes=renamed))

    # ---- Running it

    def initialize_inference_session(self, initializer: Callable[[str | bytes], Any] = _default_session) -> None:
        """Starts the session that calls will use. `initializer` gets the model, or its path if it is too large."""
        import tempfile

        from ._files import fits_in_one_file, save, with_weights

        model, folder = self._translated(self._options), None
        if fits_in_one_file(model):
            session = initializer(with_weights(model).SerializeToString())
        else:
            folder = tempfile.TemporaryDirectory()
            save(model, path := os.path.join(folder.name, "model.onnx"), True)
            session = initializer(path)
        self.release()
        self._session, self._folder = session, folder

    def release(self) -> None:
        """Ends the session. The next call starts another."""
        self._session = None
        if folder := vars(self).pop("_folder", None):
            folder.cleanup()

    def _run(self, runtime: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Tensor, ...]:
        values = self._lowered._last.flat_inputs(args, kwargs)
        arrays = [_C.as_tensor(value).numpy(force=True) for value in values]
        feed = {declared.name: array for declared, array in zip(self._outline.graph.input, arrays, strict=True)}
        return tuple(_C.tensor(array) for array in runtime.run(None, feed))

    def __call__(self, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
        """Takes the module's arguments, and returns the flat outputs."""
        if self._session is None:
            self.initialize_inference_session()
        return self._run(self._session, args, kwargs)

    def call_reference(self, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
        """The same, with the slow evaluator in the onnx package."""
        return self._run(required("onnx.reference").ReferenceEvaluator(self.model_proto), args, kwargs)
