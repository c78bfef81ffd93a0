from ..compiler._module import OptimizedModule as OptimizedModule
