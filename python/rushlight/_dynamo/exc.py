"""The errors of compile."""

from ..compiler._errors import (
    BackendCompilerFailed as BackendCompilerFailed,
    FailOnRecompileLimitHit as FailOnRecompileLimitHit,
    InvalidBackend as InvalidBackend,
    RecompileError as RecompileError,
    TorchDynamoException as TorchDynamoException,
    Unsupported as Unsupported,
)
