/* The parameters and entries of the JUNGFRAU kernels. */
#pragma once

#include "kernels/kernel.h"

enum { JUNGFRAU_PIXELS, JUNGFRAU_FRAMES }; /* dims */
enum { PREPARE_PEDESTAL, PREPARE_GAIN, PREPARE_TABLE, PREPARE_PHOTON_ENERGY, PREPARE_MASK };
enum { CONVERT_TABLE, CONVERT_RAW, CONVERT_OUT, CONVERT_PLAIN };

enum { JUNGFRAU_THREAD_PIXELS = 4 }; /* what a CUDA thread owns where alignment allows */

KERNEL_CPU_DECLARE(jungfrau_prepare);
KERNEL_CPU_DECLARE(jungfrau_convert_f32);
KERNEL_CPU_DECLARE(jungfrau_convert_i16);
KERNEL_CPU_DECLARE(jungfrau_convert_i32);
