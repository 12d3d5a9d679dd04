// Volumes and upsampling. docs/sampling.md defines each operator.
#pragma once
