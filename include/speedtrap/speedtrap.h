// The whole C++ API.
#pragma once

#include "speedtrap/add.h"
#include "speedtrap/attention.h"
#include "speedtrap/core.h"
#include "speedtrap/cross_entropy.h"
#include "speedtrap/embed_matmul.h"
#include "speedtrap/grouped_matmul.h"
#include "speedtrap/layer_norm.h"
#include "speedtrap/linear.h"
#include "speedtrap/matmul.h"
#include "speedtrap/memory.h"
#include "speedtrap/mul.h"
#include "speedtrap/rms_norm.h"
#include "speedtrap/rnn_cell.h"
#include "speedtrap/rope.h"
#include "speedtrap/softmax.h"
#include "speedtrap/swiglu.h"
