# Every target works on a fresh clone. docs/building.md describes the variables.

PYTHON ?= python3
TORCH ?= torch>=2.11
VENV ?= .venv
ONE_TIER ?=
BUILD ?= build$(if $(ONE_TIER),-one-tier)
DIST ?= dist
MORE_TORCH ?=
JOBS ?= $(shell nproc)
PERCEPT_CUDA ?= AUTO
CMAKE_OPTIONS ?=
BENCH ?=
CTEST ?= $(if $(PERCEPT_TEST_LONG)$(PERCEPT_REQUIRE_GPU),,--label-exclude long)
# With a GPU, one process: the largest tests need all its memory.
PYTEST ?= $(if $(shell command -v nvidia-smi),,--numprocesses=$(JOBS) --maxprocesses=4 --dist=worksteal)
PREFIX ?= /usr/local
PERCEPT_TORCH_ROOT ?=
PERCEPT_ONNXRUNTIME_ROOT ?= $(VENV)/onnxruntime

# Not every shell expands the tilde in PREFIX=~/folder.
override PREFIX := $(patsubst ~/%,$(HOME)/%,$(PREFIX))
override PERCEPT_TORCH_ROOT := $(patsubst ~/%,$(HOME)/%,$(PERCEPT_TORCH_ROOT))
BIN := $(VENV)/bin
export PATH := $(shell realpath -m '$(BIN)'):$(PATH)
export PERCEPT_CUDA
# Without this, ccache passes by whatever uses a precompiled header.
export CCACHE_SLOPPINESS := $(CCACHE_SLOPPINESS),pch_defines,time_macros
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)

REQUIRE = $(PYTHON) tools/setup/environment.py $(VENV) '$(TORCH)'
CCACHE := $(shell command -v ccache)
DEFINITIONS = PERCEPT_ARCH_LIST_WITHOUT_GPU=9.0 CMAKE_EXPORT_COMPILE_COMMANDS=ON \
  CMAKE_CXX_COMPILER_LAUNCHER=$(CCACHE) CMAKE_CUDA_COMPILER_LAUNCHER=$(CCACHE) \
  $(if $(ONE_TIER),PERCEPT_CPU_TIERS=default) $(CMAKE_OPTIONS)
SETTINGS = --config-settings=build-dir=$(BUILD) $(DEFINITIONS:%=--config-settings=cmake.define.%)
INSTALL = $(BIN)/python -m pip install --quiet --no-build-isolation --no-deps --force-reinstall . $(SETTINGS)
SOURCES = $(shell find aten_ext cmake dispatch kernels_common kernels_cpu kernels_cuda ops runtimes tests tools \
  -name '*.h' -o -name '*.hpp' -o -name '*.cpp' -o -name '*.cuh' -o -name '*.cu')

.PHONY: package runtimes wheel install install-ops demo test test-long test-ops test-gpu test-programs sanitize lint format sampler peers bench bench-sweep bench-deploy figures sizes clean
.NOTPARALLEL:

# Builds the libraries in $(BUILD), and installs the Python package into $(VENV).
package:
	@tools/setup/system-packages.sh xsimd
	@$(REQUIRE) 'scikit-build-core>=1.1' 'cmake>=3.25' ninja numpy 'OpenImageIO>=3.2' \
	  h5py rich scikit-image
	@echo "Building in $(BUILD); the first time takes a few minutes"
	@$(INSTALL)
	@! nvidia-smi -L >/dev/null 2>&1 || $(BIN)/torch-percept info | grep '^CUDA  *off' || true

# Adds the libraries for ONNX Runtime and TVM. Later builds in $(BUILD), and so wheels, keep them.
runtimes: package
	@$(REQUIRE) onnx onnxscript onnxruntime apache-tvm apache-tvm-ffi
	@tools/setup/onnxruntime-headers.sh '$(PERCEPT_ONNXRUNTIME_ROOT)'
	@$(INSTALL) --config-settings=cmake.define.PERCEPT_TVM=ON \
	  --config-settings=cmake.define.PERCEPT_ONNXRUNTIME=$$([ -d '$(PERCEPT_ONNXRUNTIME_ROOT)' ] && echo ON || echo OFF) \
	  --config-settings=cmake.define.PERCEPT_ONNXRUNTIME_ROOT="$$(realpath -m '$(PERCEPT_ONNXRUNTIME_ROOT)')"

# A wheel in $(DIST) for every GPU, tagged with the oldest glibc that it really runs on. It serves the
# environment's torch, and the minor versions in $(MORE_TORCH). torch brings its own libraries.
MORE_ROOTS = $(MORE_TORCH:%=$(BUILD)/torch-%/torch)
wheel: export TORCH_CUDA_ARCH_LIST ?= All
wheel: package $(MORE_ROOTS)
	@$(REQUIRE) auditwheel patchelf
	@rm -rf $(BUILD)/wheel
	@PERCEPT_MORE_TORCH_ROOTS="$$(echo $(abspath $(MORE_ROOTS)) | tr ' ' :)" \
	  $(BIN)/python -m pip wheel --quiet --no-build-isolation --no-deps --wheel-dir $(BUILD)/wheel . \
	  $(SETTINGS)
	$(BIN)/auditwheel repair --strip --exclude 'libtorch*' --exclude 'libc10*' --exclude 'libtvm_ffi*' \
	  --wheel-dir $(DIST) $(BUILD)/wheel/*.whl

$(BUILD)/torch-%/torch:
	$(BIN)/python -m pip install --quiet --no-deps --no-compile --target $(@D) 'torch==$*.*'

# Builds the C++ package in $(BUILD)/cpp. With PERCEPT_TORCH_ROOT, no Python is needed.
install:
	@tools/setup/system-packages.sh xsimd
	@$(if $(PERCEPT_TORCH_ROOT),,$(REQUIRE) 'cmake>=3.25')
	cmake -S . -B $(BUILD)/cpp $(DEFINITIONS:%=-D%) -DPERCEPT_CUDA=$(PERCEPT_CUDA) \
	  -DPERCEPT_TORCH_ROOT='$(PERCEPT_TORCH_ROOT)' \
	  $(if $(PERCEPT_TORCH_ROOT),,-DPython_EXECUTABLE="$$(realpath -s '$(BIN)/python')")
	cmake --build $(BUILD)/cpp
	cmake --install $(BUILD)/cpp --prefix '$(PREFIX)'

# percept::ops alone, in $(BUILD)-ops. These two need neither torch nor Python.
CONFIGURE_OPS = cmake -S . -B $(BUILD)-ops $(if $(shell command -v ninja),-G Ninja) $(DEFINITIONS:%=-D%) \
  -DPERCEPT_TORCH=OFF -DPERCEPT_CUDA=$(PERCEPT_CUDA)

install-ops:
	@tools/setup/system-packages.sh xsimd
	$(CONFIGURE_OPS)
	cmake --build $(BUILD)-ops
	cmake --install $(BUILD)-ops --prefix '$(PREFIX)'

test-ops:
	@tools/setup/system-packages.sh xsimd gtest qemu
	$(CONFIGURE_OPS) -DPERCEPT_TESTS=ON
	cmake --build $(BUILD)-ops --target percept_tests
	ctest --test-dir $(BUILD)-ops --parallel $(JOBS) --output-on-failure $(CTEST)

# Without a GPU, compiling for one would only make these longer.
demo test: PERCEPT_CUDA := $(if $(filter file,$(origin PERCEPT_CUDA)),$(if $(shell command -v nvidia-smi),AUTO,OFF),$(PERCEPT_CUDA))
demo: package
	$(BIN)/torch-percept stereo

test-programs: runtimes
	@tools/setup/system-packages.sh gtest qemu
	@$(REQUIRE) pytest pytest-xdist torchvision shapely 'pillow>=11.3' tifffile \
	  opencv-python-headless PyYAML av transformers
	cmake $(BUILD) -DPERCEPT_TESTS=ON --log-level=WARNING
	cmake --build $(BUILD) --target percept_tests

# Spinning threads of one test process would hold up the others' many short loops.
test: test-programs
	ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure $(CTEST)
	OMP_WAIT_POLICY=passive PERCEPT_TEST_GUARDS='$(BUILD)/lib/libguard_allocator.so' \
	  $(BIN)/python -m pytest -q $(PYTEST)

# Adds what takes long: every tier, more draws, every size of an export, old CPUs under qemu, and
# the programs that link the installed package with PyTorch.
test-long: export PERCEPT_TEST_LONG = 1
test-long: test

# The same tests, but those that need a GPU fail without one, and run again with the shared memory
# of a T4, an RTX 30 or 40, and an A100.
test-gpu: export PERCEPT_REQUIRE_GPU = 1
test-gpu: test
	for kilobytes in 64 99 163; do \
	  PERCEPT_CUDA_SHARED_KB=$$kilobytes PERCEPT_TEST_GUARDS='$(BUILD)/lib/libguard_allocator.so' \
	    $(BIN)/python -m pytest -q -m cuda $(PYTEST) || exit; done

sanitize:
	@tools/setup/system-packages.sh xsimd gtest
	tools/lint/sanitize.sh $(BUILD)/sanitize $(DEFINITIONS:%=-D%)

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

# The original of a drop-in, for the tests of agreement. It compiles for minutes.
sampler:
	@$(REQUIRE) setuptools wheel ninja
	@TORCH_CUDA_ARCH_LIST="$${TORCH_CUDA_ARCH_LIST:-$$(nvidia-smi -L >/dev/null 2>&1 || echo 9.0)}" \
	  $(REQUIRE) --no-build-isolation spatial-correlation-sampler

# What the benchmark compares with. It does without those that fail to install.
peers:
	@$(REQUIRE) torchvision localcorr opencv-python-headless timm transformers
	-@$(REQUIRE) einops 'lightning[pytorch-extra]' loguru pypng && $(REQUIRE) --no-deps ptlflow
	-@$(REQUIRE) spconv
	-@$(REQUIRE) deformops
	-@$(REQUIRE) fused-local-corr
	-@$(MAKE) --no-print-directory sampler

bench: package peers
	PYTHONPATH=tools $(BIN)/python -m bench --json $(BUILD)/bench.json $(BENCH)

bench-sweep: runtimes
	PYTHONPATH=tools $(BIN)/python -m bench.sweep $(BENCH)

bench-deploy: runtimes
	@$(REQUIRE) torchvision
	PYTHONPATH=tools $(BIN)/python -m bench.deploy $(BENCH)

figures: package
	@$(REQUIRE) matplotlib
	PYTHONPATH=tools $(BIN)/python -m manual.performance

sizes: test-programs
	cmake --build $(BUILD) --target static_size

clean:
	rm -rf $(BUILD) $(BUILD)-ops
