from test.registration.conftest import backend  # noqa: F401
