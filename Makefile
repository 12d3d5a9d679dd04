# Every target works on a fresh clone. docs/building.md describes the variables.

PYTHON ?= python3
TORCH ?= torch>=2.11
VENV ?= .venv
BUILD ?= build
JOBS ?= $(shell nproc)
PERCEPT_CUDA ?= AUTO
CMAKE_OPTIONS ?=
BENCH ?=

BIN := $(VENV)/bin
export PATH := $(shell realpath -m '$(BIN)'):$(PATH)
export PERCEPT_CUDA
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)

REQUIRE = $(PYTHON) tools/setup/environment.py $(VENV) '$(TORCH)'
CCACHE := $(shell command -v ccache)
DEFINITIONS = PERCEPT_DEFAULT_ARCH_LIST=native CMAKE_EXPORT_COMPILE_COMMANDS=ON \
  CMAKE_CXX_COMPILER_LAUNCHER=$(CCACHE) CMAKE_CUDA_COMPILER_LAUNCHER=$(CCACHE) $(CMAKE_OPTIONS)
SOURCES = $(shell find aten_ext dispatch kernels_cpu kernels_cuda tests tools \
  -name '*.h' -o -name '*.cpp' -o -name '*.cuh' -o -name '*.cu')

.PHONY: package demo test test-gpu test-programs lint format peers bench clean
.NOTPARALLEL:

# Builds the libraries in $(BUILD), and installs the Python package into $(VENV).
package:
	@tools/setup/system-packages.sh xsimd
	@$(REQUIRE) 'scikit-build-core>=1.1' 'cmake>=3.25' ninja numpy 'pillow>=11' rich scikit-image
	@echo "Building in $(BUILD); the first time takes a few minutes"
	@$(BIN)/python -m pip install --quiet --no-build-isolation --no-deps --force-reinstall . \
	  --config-settings=build-dir=$(BUILD) $(DEFINITIONS:%=--config-settings=cmake.define.%)

demo: package
	$(BIN)/torch-percept stereo

test-programs: package
	@tools/setup/system-packages.sh gtest qemu
	@$(REQUIRE) pytest torchvision
	cmake $(BUILD) -DPERCEPT_TESTS=ON --log-level=WARNING
	cmake --build $(BUILD) --target percept_tests

test: test-programs
	ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure
	$(BIN)/python -m pytest -q

# The same tests, but those that need a GPU fail without one.
test-gpu: export PERCEPT_REQUIRE_GPU = 1
test-gpu: test

lint: test-programs
	@tools/setup/system-packages.sh lint
	@$(REQUIRE) ruff mypy
	@clang-format --dry-run --Werror $(SOURCES)
	$(BIN)/python -m ruff format --check --quiet
	$(BIN)/python -m ruff check --quiet
	$(BIN)/python -m mypy
	$(BIN)/python tools/lint/tidy.py $(BUILD) $(JOBS)

format:
	@tools/setup/system-packages.sh lint
	@$(REQUIRE) ruff
	@clang-format -i $(SOURCES)
	$(BIN)/python -m ruff format

# What the benchmark and a few tests compare with. The last compiles for minutes, and may fail.
peers:
	@$(REQUIRE) torchvision localcorr setuptools wheel ninja
	-@TORCH_CUDA_ARCH_LIST="$${TORCH_CUDA_ARCH_LIST:-$$(nvidia-smi -L >/dev/null 2>&1 || echo 9.0)}" \
	  $(REQUIRE) --no-build-isolation spatial-correlation-sampler

bench: package peers
	PYTHONPATH=tools $(BIN)/python -m bench --json $(BUILD)/bench.json $(BENCH)

clean:
	rm -rf $(BUILD)
