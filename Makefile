PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python
COMPILE := $(BIN)/uv pip compile --quiet --no-header --no-annotate --universal --python-version 3.11

# Many CI images set this. The tests start hundreds of processes, and each would compile all its imports anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test test-istio test-jupyterhub lint tools bench soak fuzz proto pins

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "make %-15s %s\n", $$1, $$2}' Makefile

demo: .venv/.demo ## Run Envoy, the service and a sample application on loopback
	$(BIN)/extauthz demo $(ARGS)

test: lint tools ## Run the linters and every test
	$(BIN)/python -m pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder -rfEs $(ARGS)

test-istio: override TOOLS = etcd kube-apiserver kubectl helm redis
test-istio: tools ## Run the gateway's tests on a real istiod (see docs/istio.md)
	$(BIN)/python -m pytest tests/deploy/istio/live -rfEs $(ARGS)

test-jupyterhub: override TOOLS = etcd kube-apiserver kubectl helm
test-jupyterhub: tools ## Install JupyterHub's chart as a tenant's owner (JUPYTERHUB_CHART=FOLDER)
	$(if $(JUPYTERHUB_CHART),,$(error Set JUPYTERHUB_CHART to the folder of JupyterHub's Helm chart))
	$(BIN)/python -m pytest tests/deploy/kubernetes/jupyterhub_chart/real_chart.py -rfEs $(ARGS)

lint: .venv/.dev ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

tools: .venv/.dev ## Install the real components into .tools/ (all, or TOOLS="redis npm")
	$(BIN)/python -m tests.support.install $(TOOLS)

bench: override TOOLS = redis npm oauth2-proxy keystone etcd kube-apiserver kubectl helm
bench: tools ## Compare the cost of a check with oauth2-proxy's
	$(BIN)/python -m bench $(ARGS)

soak: override TOOLS = redis
soak: tools ## Judge a million checks while replicas, Redis and the provider fail
	$(BIN)/python -m bench.soak $(ARGS)

fuzz: .venv/.dev ## Fuzz the parsers
	$(INSTALL) -r requirements/fuzz.txt
	$(BIN)/python -m tests.fuzz $(ARGS)

proto: .venv/.dev ## Generate Python from proto/
	$(BIN)/python -m tests.support.protoc

pins: $(BIN)/uv ## Pin requirements/*.txt anew (ARGS=--upgrade for newer versions)
	$(COMPILE) $(ARGS) pyproject.toml --all-extras requirements/dev.in -o requirements/dev.txt
	for name in fuzz jupyterhub keystone; do \
		$(COMPILE) $(ARGS) requirements/$$name.in -o requirements/$$name.txt || exit; \
	done

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements/dev.txt uv

.venv/.demo: pyproject.toml requirements/dev.txt | $(BIN)/uv
	$(INSTALL) --constraint requirements/dev.txt --editable '.[demo]'
	@touch $@

.venv/.dev: pyproject.toml requirements/dev.txt | $(BIN)/uv
	$(INSTALL) -r requirements/dev.txt --editable .
	@touch $@
