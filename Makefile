# Each target does its own set-up, in .venv and build. It needs a C compiler, make and Python 3.10 or later.
#
#   make demo      train the GPT example from Python        ARGS="--steps 200 --text book.txt"
#   make demo-c    the same from C
#   make demo-chat export SmolLM2, and answer from C        ARGS='--weights 4-bit --prompt "Who are you?"'
#   make demo-browser  train in a web page, as WebAssembly    ARGS="--port 8080"
#   make test      the C and Python tests
#   make test-python  the tests that depend on Python's version     PYTHON=python3.14
#   make test-libraries  real libraries against PyTorch's numbers       ARGS="-k timm" goes to pytest
#   make test-browser  that page, in headless Chromium
#   make lint      the formatters, the linter and the type checker; `make format` applies the formatters
#   make sanitize  the C tests under AddressSanitizer and UBSan       ONLY="api|compile" picks some
#   make sanitize-python  the Python tests under the same             ARGS="tests/python/test_nn.py" goes to pytest
#   make tsan      the tests that use threads, under ThreadSanitizer
#   make fuzz      libFuzzer on each parser; it needs clang           SECONDS=60 for each
#   make test-arm, test-windows, test-wasi  the C tests under qemu-user, Wine and wasmtime    ONLY and LEVEL as below
#   make build-macos  the library, the command and the tests for macOS, linked but not run
#   make wheels    manylinux wheels, each audited and tested; it needs micromamba     ARGS="3.12" picks Pythons
#   make bench     time Rushlight beside PyTorch and JAX              ARGS="steps --rounds 1"
#   make index     update the two committed files that list the ops

PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
export PYTHONPATH := $(CURDIR)/python

CONFIGURE := "$(BIN)/cmake" -S . -G Ninja --log-level=WARNING -DPython_EXECUTABLE="$(BIN)/python" $(CMAKE_ARGS)
BUILD := "$(BIN)/cmake" --build
CTEST := "$(BIN)/ctest" --output-on-failure --no-tests=error -j2 --test-dir
C_FILES = $(shell find include src tests examples bench -name '*.[ch]')

# The sanitizers use clang if it has its runtime libraries (Debian's libclang-rt-dev), since the fuzzers share their build.
CLANG_ASAN = $(wildcard $(shell clang -print-file-name=libclang_rt.asan-$$(uname -m).so 2>/dev/null))
SANITIZED = -DRUSHLIGHT_TESTS=ON -DCMAKE_BUILD_TYPE=None $(if $(CLANG_ASAN),-DCMAKE_C_COMPILER=clang)
ASAN_LIBRARY = $(or $(CLANG_ASAN),$(shell $(CC) -print-file-name=libasan.so))
SECONDS ?= 60
# Kernels take long to compile. The sanitizers and the other systems leave out those after this ISA, such as scalar.
BEST_ISA ?=
# AVX-512 kernels are of no use to a sanitizer on a CPU without them.
RUNNABLE_ISA = $(shell [ "$$(uname -sm)" != "Linux x86_64" ] || grep -qs avx512vl /proc/cpuinfo || echo avx2)

.PHONY: all extension demo demo-c demo-chat test test-python test-libraries lint format sanitize sanitize-python tsan fuzz bench index clean
.PHONY: demo-browser test-browser test-arm test-windows test-wasi build-macos wheels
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

# transformers goes to a folder of its own, which the tests don't see.
build/transformers/ready: .venv/requirements-dev
	.venv/bin/python -m pip install --quiet --upgrade --target $(@D) "transformers>=5.27,<6" jinja2
	touch $@

demo-chat: extension build/transformers/ready
	$(BUILD) build/main --target generate
	PYTHONPATH=build/transformers .venv/bin/python -m rushlight examples/export_decoder.py build/decoder.program \
	    --generate build/main/generate $(ARGS)

demo-browser: extension .venv/requirements-cross
	$(BUILD) build/main --target rushlight_command
	.venv/bin/python examples/browser/serve.py --command build/main/rushlight $(ARGS)

test-browser: extension .venv/requirements-cross
	$(call needs,chromium,chromium)
	$(BUILD) build/main --target rushlight_command
	.venv/bin/python -m pytest -q tests/python/test_browser.py

test: all
	$(CTEST) build/main
	.venv/bin/python -m pytest -q

# One unoptimised build serves each Python in turn, so only the binding is compiled again.
VERSIONED_TESTS = checkpoints data exchange launcher processes python_habits replay replay_batches \
    replay_errors replay_training saving stored_formats surroundings
test-python: .venv/requirements-dev
	$(PYTHON) -m venv --clear build/other/venv
	build/other/venv/bin/python -m pip install --quiet numpy scipy-openblas32 pytest hypothesis safetensors
	$(CONFIGURE) -B build/other -U "*Python_*" -DPython_EXECUTABLE="$(CURDIR)/build/other/venv/bin/python" \
	    -DRUSHLIGHT_PYTHON=ON -DCMAKE_BUILD_TYPE=None -DRUSHLIGHT_BEST_ISA=scalar
	$(BUILD) build/other --target _C
	rm -rf build/other/python && cp -R python build/other && cp build/other/_C*.so build/other/python/rushlight/
	PYTHONPATH="$(CURDIR)/build/other/python" build/other/venv/bin/python -m pytest -q \
	    $(or $(ARGS),$(VERSIONED_TESTS:%=tests/python/test_%.py))

# Where ../shared/libraries exists, all of its programs then run beside PyTorch. CI runs a third of them.
test-libraries: extension
	tests/libraries/run.sh -q $(ARGS)
	$(if $(ARGS),,$(if $(wildcard ../shared/libraries/run.py),tests/libraries/run.sh --compare ../shared/libraries/run.py))

lint: .venv/requirements-dev .venv/requirements-lint
	.venv/bin/python tools/index_ops.py --check
	.venv/bin/python tools/check_layers.py
	.venv/bin/clang-format --dry-run --Werror $(C_FILES)
	.venv/bin/ruff format --check .
	.venv/bin/ruff check .
	.venv/bin/mypy

format: .venv/requirements-lint
	.venv/bin/clang-format -i $(C_FILES)
	.venv/bin/ruff check --fix-only .
	.venv/bin/ruff format .

build/asan/build.ninja: .venv/requirements-dev
	$(CONFIGURE) -B build/asan $(SANITIZED) -DRUSHLIGHT_PYTHON=ON -DRUSHLIGHT_CHECKED_PYTHON=ON \
	    $(if $(CLANG_ASAN),-DRUSHLIGHT_FUZZ=ON) -DRUSHLIGHT_BEST_ISA=$(or $(BEST_ISA),$(RUNNABLE_ISA)) \
	    -DCMAKE_C_FLAGS="-O1 -g1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"

sanitize: build/asan/build.ninja
	$(BUILD) build/asan --target c_tests
	$(CTEST) build/asan $(if $(ONLY),-R "$(ONLY)")

# Python does not free all that it holds at exit, so leaks are left to the C tests.
# The tests left out train for long, cap their own memory, or run Python and the command from one shell.
sanitize-python: build/asan/build.ninja
	$(BUILD) build/asan --target _C rushlight_command train_program
	rm -rf build/asan/python && cp -R python build/asan && cp build/asan/_C*.so build/asan/python/rushlight/
	PYTHONPATH="$(CURDIR)/build/asan/python" RUSHLIGHT_TEST_BUILD=asan PYTHONMALLOC=malloc LD_PRELOAD="$(ASAN_LIBRARY)" \
	    ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 .venv/bin/python -m pytest -q --capture=sys \
	    $(or $(ARGS),$(addprefix --ignore=tests/python/test_,examples.py endurance.py) -k "not manual_s_walk")

tsan: .venv/requirements-dev
	$(CONFIGURE) -B build/tsan $(SANITIZED) -DRUSHLIGHT_BEST_ISA=scalar -DCMAKE_C_FLAGS="-O1 -g1 -fsanitize=thread"
	$(BUILD) build/tsan --target test_threads test_compile
	RUSHLIGHT_TEST_NO_THREADS_AFTER_FORK=1 build/tsan/tests/c/test_threads
	build/tsan/tests/c/test_compile threads

fuzz: extension build/asan/build.ninja
	@test -n "$(CLANG_ASAN)" || { echo "make fuzz needs clang with its runtime libraries"; exit 1; }
	$(BUILD) build/asan --target fuzzers
	tests/fuzz/run.sh build/asan $(SECONDS)

# Other systems. ONLY picks tests, and LEVEL=0 builds much sooner what then runs slower.
LEVEL ?= 1
define cross_build
	$(CONFIGURE) -B build/$(1) --toolchain cmake/$(1).cmake -DRUSHLIGHT_TESTS=ON -DCMAKE_BUILD_TYPE=None \
	    -DCMAKE_C_FLAGS=-O$(LEVEL) -DRUSH_CHECKED_LEVEL=$(LEVEL) -DRUSHLIGHT_CHECKED_PYTHON=ON -DRUSHLIGHT_BEST_ISA=$(BEST_ISA)
	$(BUILD) build/$(1) --target c_tests rushlight_command
endef
cross_test = $(CTEST) build/$(1) $(if $(ONLY),-R "$(ONLY)")
needs = @command -v $(1) >/dev/null || { echo "make $@ needs $(1); Debian has it in $(2)"; exit 1; }

test-arm: .venv/requirements-cross
	$(call needs,aarch64-linux-gnu-gcc,gcc-aarch64-linux-gnu and libc6-dev-arm64-cross)
	$(call needs,qemu-aarch64,qemu-user)
	$(call cross_build,aarch64)
	RUSHLIGHT_TEST_NO_THREADS_AFTER_FORK=1 $(call cross_test,aarch64)

test-windows: export WINEPREFIX = $(CURDIR)/build/windows/wine
test-windows: export WINEDEBUG = -all
test-windows: .venv/requirements-cross
	$(call needs,wine,wine and wine64)
	$(call cross_build,windows)
	wine wineboot >/dev/null 2>&1
	$(call cross_test,windows)

test-wasi: .venv/requirements-cross
	$(call cross_build,wasi)
	$(call cross_test,wasi)

build-macos: .venv/requirements-cross
	$(call cross_build,macos)

wheels:
	PYTHON="$(PYTHON)" tools/build_wheels.sh $(ARGS)

bench:
	PYTHON="$(PYTHON)" bench/run.sh $(ARGS)

index:
	$(PYTHON) tools/index_ops.py --public

clean:
	rm -rf build python/rushlight/_C*.so
