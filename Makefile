# Variables: PYTHON (the interpreter), WHEELS (a folder to install from, with no index), ARGS (the target's options).
BIN := .venv/bin
LINKS := build/typecheck/opconform
FOLDERS := cases executors golden reports runner simulator

# The check is inline because an old Python cannot even parse the scripts.
SCRIPT = $(or $(PYTHON),python3) -c 'import sys; sys.version_info >= (3, 10) or sys.exit("opconform needs Python 3.10 \
	or later, and %s is %s. Choose another, as in: make run PYTHON=python3.11" % (sys.executable, sys.version.split()[0]))' \
	&& $(or $(PYTHON),python3)
SETUP = $(SCRIPT) scripts/setup_venv.py $(if $(PYTHON),--this-python) $(if $(WHEELS),--wheels="$(WHEELS)")

NEW_RUN := runs/$(shell date +%Y%m%d-%H%M%S)-$(shell echo $$$$)
GIVEN_RUN = $(patsubst --out=%,%,$(lastword $(filter --out=%,$(subst --out ,--out=,$(strip $(ARGS))))))
RUN = $(or $(GIVEN_RUN),$(NEW_RUN))

.PHONY: run test lint typecheck demo bench docs wheelhouse setup setup-dev links

run: setup
	@short=$(if $(strip $(ARGS)),,$$($(BIN)/python scripts/short_run.py)); \
	$(BIN)/opconform run --out=$(RUN) $$short $(ARGS); status=$$?; \
	if [ $$status -ne 4 ] && [ -s $(RUN)/results.jsonl ]; then \
		$(BIN)/opconform report $(RUN) --out=$(RUN)/report; reported=$$?; \
		[ $$status -ne 0 ] || status=$$reported; \
	fi; \
	[ -z "$$short" ] || echo "With no NPU, make run takes only the smoke tier." \
		"For more: make run ARGS=\"--tier=ci$${short#--tier=smoke}\""; \
	exit $$status

# tests/ holds case files, for which -n auto would give one worker a card.
test: setup-dev
	$(BIN)/pytest tests -n $$(nproc) --maxprocesses=4 $(ARGS)

lint: links
	@[ -x $(BIN)/lint-imports ] || $(MAKE) --no-print-directory setup-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PYTHONPATH=$(dir $(LINKS)) $(BIN)/lint-imports --no-cache --no-logo

typecheck: links
	@[ -x $(BIN)/mypy ] || $(MAKE) --no-print-directory setup-dev
	MYPYPATH=$(dir $(LINKS)) $(BIN)/mypy -p opconform

demo: setup
	$(BIN)/python examples/demo.py $(ARGS)

bench: setup
	@status=0; for script in benchmarks/bench_*.py; do echo "== $$script"; $(BIN)/python $$script || status=1; done; exit $$status

docs: setup
	$(BIN)/python scripts/generate_docs.py $(ARGS)

wheelhouse:
	@$(SCRIPT) scripts/build_wheelhouse.py "$(or $(WHEELS),wheelhouse)" $(ARGS)

setup:
	@$(SETUP)

setup-dev:
	@$(SETUP) --dev

# Static checkers cannot follow setuptools' package-dir, so they read links laid out like the installed package.
links:
	@mkdir -p $(LINKS) && find -L $(LINKS) -maxdepth 1 -type l -exec rm {} +
	@ln -sf $(addprefix ../../../,$(FOLDERS) $(filter-out %/__pycache__,$(wildcard api/*))) $(LINKS)
