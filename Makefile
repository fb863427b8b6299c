BIN := .venv/bin
FOLDERS := cases executors golden reports runner simulator
LINKS := build/typecheck/opconform

.PHONY: typecheck

# mypy cannot follow setuptools' package-dir, so it reads a folder of links laid out like the installed package.
typecheck:
	@mkdir -p $(LINKS) && find $(LINKS) -xtype l -delete
	@ln -sf $(addprefix ../../../,$(FOLDERS) $(filter-out %/__pycache__,$(wildcard api/*))) $(LINKS)
	MYPYPATH=$(dir $(LINKS)) $(BIN)/mypy -p opconform
