"""The protocols, the parameter map, the solver, the jit decorators and the errors."""
