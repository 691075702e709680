"""How the body that carries a sensor moves."""
