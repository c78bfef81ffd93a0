# Each target does its own set-up, in .venv and build. It needs a C compiler, make and Python 3.10 or later.
#
#   make demo      train the GPT example from Python        ARGS="--steps 200 --text book.txt"
#   make demo-c    the same from C
#   make test      the C and Python tests
#   make lint      the formatters, the linter and the type checker; `make format` applies the formatters
#   make sanitize  the C tests under AddressSanitizer and UBSan
#   make test-arm  the C tests for AArch64, under qemu-user
#   make index     update the two committed files that list the ops

PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
export PYTHONPATH := $(CURDIR)/python

CONFIGURE := "$(BIN)/cmake" -S . -G Ninja --log-level=WARNING -DPython_EXECUTABLE="$(BIN)/python" $(CMAKE_ARGS)
BUILD := "$(BIN)/cmake" --build
CTEST := "$(BIN)/ctest" --output-on-failure --no-tests=error -j2 --test-dir
C_FILES = $(shell find include src tests examples -name '*.[ch]')

.PHONY: all extension demo demo-c test lint format sanitize test-arm index clean
.NOTPARALLEL:
.PRECIOUS: .venv/requirements-%

all: extension
	$(BUILD) build/main

.venv/requirements-%: requirements-%.txt
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet -r $<
	touch $@

build/main/build.ninja: .venv/requirements-dev
	$(CONFIGURE) -B build/main -DRUSHLIGHT_PYTHON=ON -DRUSHLIGHT_TESTS=ON

# Built in place, and found by .venv's Python through a .pth file.
extension: build/main/build.ninja
	$(BUILD) build/main --target _C
	@rm -f python/rushlight/_C*.so && cp build/main/_C*.so python/rushlight/
	@for packages in .venv/lib/python*/site-packages; do echo "$(CURDIR)/python" > $$packages/rushlight.pth; done

demo: extension
	.venv/bin/python -m rushlight examples/gpt.py --save build/gpt.safetensors $(ARGS)

demo-c: build/main/build.ninja
	$(BUILD) build/main --target gpt
	.venv/bin/python -X utf8 -c 'from pydoc_data.topics import topics; print(*topics.values(), sep="\n", end="")' > build/topics.txt
	build/main/gpt --text build/topics.txt --save build/gpt-c.safetensors $(ARGS)

test: all
	$(CTEST) build/main
	.venv/bin/python -m pytest -q

lint: .venv/requirements-dev .venv/requirements-lint
	.venv/bin/python tools/index_ops.py --check
	.venv/bin/clang-format --dry-run --Werror $(C_FILES)
	.venv/bin/ruff format --check .
	.venv/bin/ruff check .
	.venv/bin/mypy

format: .venv/requirements-lint
	.venv/bin/clang-format -i $(C_FILES)
	.venv/bin/ruff check --fix-only .
	.venv/bin/ruff format .

sanitize: .venv/requirements-dev
	$(CONFIGURE) -B build/sanitize -DRUSHLIGHT_TESTS=ON -DCMAKE_BUILD_TYPE=None \
	    -DCMAKE_C_FLAGS="-O1 -g1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
	$(BUILD) build/sanitize --target c_tests
	$(CTEST) build/sanitize

test-arm: .venv/requirements-dev
	$(CONFIGURE) -B build/arm -DRUSHLIGHT_TESTS=ON --toolchain cmake/aarch64.cmake
	$(BUILD) build/arm --target c_tests
	RUSHLIGHT_TEST_NO_THREADS_AFTER_FORK=1 $(CTEST) build/arm

index:
	$(PYTHON) tools/index_ops.py --public

clean:
	rm -rf build python/rushlight/_C*.so
