PYTHON ?= python3
COMPILE ?= --compile-bytecode
UV := $(CURDIR)/.tools/uv/bin/uv
BIN := $(CURDIR)/.venv/bin
READY := .venv/.ready
ANALYZER := .venv/.analyzer
SPARK := .tools/spark

export DO_NOT_TRACK := 1
# Tests and benchmarks start many processes, each of which would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo example test test-all simulate bench lint format schema pins clean

setup: $(ANALYZER)

# pip runs outside the checkout, where .python-version would send pyenv after a Python
# that may not be installed yet, and without an active environment, which may have no pip.
$(UV):
	cd / && PATH="$${PATH#"$${VIRTUAL_ENV:-none}/bin:"}" $(PYTHON) -m pip install --quiet --target "$(CURDIR)/.tools/uv" uv

$(READY): pyproject.toml requirements.txt | $(UV)
	"$(UV)" venv --quiet --allow-existing .venv
	"$(UV)" pip install --quiet --python .venv $(COMPILE) -r requirements.txt -e .
	"$(BIN)/python" -m compileall -q shared
	touch $@

# Apart from the rest, so that `make demo` does not wait for it.
$(ANALYZER): $(READY)
	"$(UV)" pip install --quiet --python .venv $(COMPILE) -c requirements.txt -r pyproject.toml \
		--extra analyzer
	touch $@

# Apart from .venv, because it brings pandas, which the BigQuery client would always import.
$(SPARK)/.ready: pyproject.toml | $(UV)
	"$(UV)" venv --quiet --allow-existing $(SPARK)
	"$(UV)" pip install --quiet --python $(SPARK) --compile-bytecode -r pyproject.toml --extra spark
	touch $@

demo: $(READY)
	"$(BIN)/headrace" demo

# Runs the commands in an example's README, in a scratch copy.
example: $(READY) $(if $(filter sme_loans,$(NAME)),$(SPARK)/.ready)
	HEADRACE_SPARK_PYTHON="$(CURDIR)/$(SPARK)/bin/python" PATH="$(BIN):$$PATH" examples/run "$(NAME)"

test: $(ANALYZER)
	"$(BIN)/pytest" -q -n 2 -m "not servers"

# The suites that install or start outside programs.
test-all: $(ANALYZER)
	PATH="$(dir $(UV)):$$PATH" "$(BIN)/pytest" -q -n 2 --dist loadfile --no-loadscope-reorder \
		--timeout 900 -m servers

simulate: $(READY)
	"$(BIN)/python" -m tests.simulation

# Run it on an idle machine. NAME picks one file of benchmarks/, also one without a target.
bench: $(READY) $(if $(filter sme_loans,$(NAME)),$(SPARK)/.ready)
	HEADRACE_SPARK_PYTHON="$(CURDIR)/$(SPARK)/bin/python" PATH="$(dir $(UV)):$$PATH" \
		"$(BIN)/python" -m benchmarks$(if $(NAME),.$(NAME))

lint: $(ANALYZER)
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	for main in functions/*/main.py; do "$(BIN)/mypy" $$main || exit 1; done
	"$(BIN)/lint-imports"

format: $(READY)
	"$(BIN)/ruff" check --fix-only .
	"$(BIN)/ruff" format .

schema: $(READY)
	"$(BIN)/headrace" schema --out docs/schema

pins: | $(UV)
	"$(UV)" pip compile --quiet --universal --no-header --no-annotate --group dev \
		pyproject.toml -o requirements.txt

clean:
	rm -rf .venv .tools dist
