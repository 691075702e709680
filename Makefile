# Each target sets up what it needs in a local environment: on a sourced ROS 2 where there is one,
# else on pinned community wheels. ARGS goes to the demo or to pytest.
PYTHON ?= python3
ROS ?= $(if $(ROS_DISTRO),sourced,jazzy)
VENV ?= .venv
# Test processes. Many tests wait for a node, so there are more than cores; 0 runs them in this one.
JOBS ?= 4

BIN := $(VENV)/bin
SETUP := $(PYTHON) requirements/install.py $(VENV) $(ROS)

# The wheels set their library path at start-up, unless they inherit this from another environment.
ifneq ($(ROS),sourced)
unexport _ROS_WHEELS_BOOTSTRAP_COMPLETE
endif

.PHONY: demo test test-gpu lint lock clean

demo:
	@$(SETUP) demo
	@$(BIN)/python -m gpu_cloud_node demo $(ARGS)

# The test processes fill the cores already, and idle BLAS threads spin.
test: export OPENBLAS_NUM_THREADS = 1
test:
	@$(SETUP) test
	@$(BIN)/python -m compileall -q gpu_cloud_node  # once, and not in each node that a test starts
	@$(BIN)/python -m pytest -n $(JOBS) --dist worksteal $(ARGS)

test-gpu: export GPU_CLOUD_REQUIRE_GPU = 1
test-gpu: test

lint:
	@$(SETUP) lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

# Rewrites the pins after a change to setup.py or requirements/*.txt. Needs uv.
lock:
	for ros in jazzy kilted; do \
	  $(PYTHON) -m uv pip compile --quiet --universal --python-version 3.10 --fork-strategy fewest \
	    --no-annotate --custom-compile-command "make lock" --extra test --extra tools setup.py \
	    requirements/$$ros.txt requirements/test.txt requirements/lint.txt \
	    --output-file requirements/$$ros.lock || exit; \
	done

# VENV may name the user's own environment. Ours holds made-for.
clean:
	if [ -f "$(VENV)/made-for" ]; then rm -rf "$(VENV)"; fi
	rm -rf build dist *.egg-info
