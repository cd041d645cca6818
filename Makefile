# Every target sets up what it needs: see tools/make-environment.
RUN := tools/run
ENVIRONMENT := .venv/ready-$(or $(ROS_DISTRO),wheels)
INTERFACES := install/learn_to_look_interfaces/built
PACKAGE := install/learn_to_look/built

.PHONY: demo test test-quick lint bench build lock clean

demo: build
	$(RUN) python -m learn_to_look.testing.demo --out out/demo

# One worker runs the nodes, and the others all the rest: see test/conftest.py.
test: build
	$(RUN) python -m pytest -p xdist.plugin -n 3 --dist loadgroup --no-loadscope-reorder $(ARGS)

test-quick: build
	$(RUN) python -m pytest -p xdist.plugin -n 2 --dist loadgroup -m "not live and not slow" $(ARGS)

lint: $(ENVIRONMENT)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy

bench: build
	$(RUN) python -m benchmark $(ARGS)

build: $(PACKAGE)

lock:
	uv pip compile --universal --python-version 3.10 --no-header --no-annotate \
		tools/wheels.in -o tools/wheels.lock

clean:
	rm -rf .venv build install log out

$(ENVIRONMENT): tools/python.in tools/wheels.lock
	rm -rf build install
	tools/make-environment
	touch $@

$(INTERFACES): $(ENVIRONMENT) $(wildcard interfaces/*.* interfaces/*/*)
	$(RUN) python -m colcon --log-level error build --packages-select learn_to_look_interfaces \
		--cmake-args -DBUILD_TESTING=OFF \
		-DPython3_EXECUTABLE="$(CURDIR)/.venv/bin/python"
	touch $@

$(PACKAGE): $(INTERFACES) setup.py $(shell find learn_to_look launch config -type f ! -name '*.pyc')
	$(RUN) python -m colcon --log-level error build --packages-select learn_to_look
	touch $@
