#pragma once

#define PERCEPT_API __attribute__((visibility("default")))
