#!/bin/sh
# Usage: onnxruntime-headers.sh FOLDER
# ONNX Runtime's wheel has no headers, so this puts conda-forge's package there, unless it exists.

[ -d "$1" ] && exit 0
for conda in micromamba mamba conda; do
  command -v $conda >/dev/null || continue
  exec $conda create --yes --quiet --no-deps --prefix "$(realpath -m "$1")" --override-channels \
    --channel conda-forge 'onnxruntime-cpp=1.24.2=*_cpu'
done
echo "Going on without the library for ONNX Runtime. Install micromamba, or set" \
  "PERCEPT_ONNXRUNTIME_ROOT to an unpacked release." >&2
