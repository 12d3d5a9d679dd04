// Reading and writing images at moved positions. docs/warping.md defines each operator.
#pragma once
