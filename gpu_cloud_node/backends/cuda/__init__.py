"""The GPU backend. Only `compile` and `structs` import without CuPy."""
