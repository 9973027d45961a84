PYTHON ?= python3
BIN := .venv/bin
COMMA := ,
# Some machines set it, and then each of the nodes and tests compiles the source anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install test check-install demo docs figures

install: .venv/installed

# A sourced ROS brings its own rclpy, which the wheels must not shadow.
.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) .ci/check-python
	$(PYTHON) -m venv $(if $(ROS_DISTRO),--system-site-packages) .venv
	$(BIN)/pip install --quiet --no-compile -c constraints.txt -e ".[train,view,datasets,pusht,crazyflie,rotorpy,mujoco,ray,docs,dev$(if $(ROS_DISTRO),,$(COMMA)ros)]"
	$(BIN)/python -m compileall -q sim policies training ros2_ws/src
	$(BIN)/entropy-ctrl precompile
	touch $@

# `make test SLOW=1` includes the slow tests. One worker more than cores, since many tests wait on nodes.
test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses $$(($$(nproc) + 1)) --maxprocesses 4 --dist loadfile $(if $(SLOW),,-m "not slow")

check-install:
	PYTHON=$(PYTHON) .ci/check-install

demo: install
	$(BIN)/python examples/demo.py

docs: install
	$(BIN)/mkdocs build --strict

# Remeasures docs/results/performance.md, but for its last two sections. `functions` needs stable-baselines3.
figures: install
	for name in demo training latency topics stopping periods jumps functions; do $(BIN)/python -m benchmarks $$name || exit; done
	for group in files learning scoring running logs own; do $(BIN)/python -m benchmarks commands $$group || exit; done
