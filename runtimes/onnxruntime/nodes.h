// The two ways in which ONNX Runtime calls a row of the table.
#pragma once

#include "runtimes/onnxruntime/api.h"
#include "runtimes/table/table.h"

namespace percept::runtimes::ort {

// As a model loads. What cannot be inferred is left as the model declares it.
void infer(const char* name, Row row, const OrtShapeInferContext* context);

// On the session's threads, with scratch memory from its allocator.
void compute(const char* name, Row row, const OrtKernelInfo* info, OrtKernelContext* context);

}  // namespace percept::runtimes::ort
