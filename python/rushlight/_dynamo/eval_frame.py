from ..compiler._module import OptimizedModule as OptimizedModule


def is_dynamo_supported() -> bool:
    """Always true: compile reads no bytecode, so it works on every version of Python."""
    return True
