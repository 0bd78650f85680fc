/* A family has one image, so its parts are compiled together. */
#include "kernels/jungfrau/cuda/assemble.cu"
#include "kernels/jungfrau/cuda/calibration.cu"
#include "kernels/jungfrau/cuda/clusters.cu"
#include "kernels/jungfrau/cuda/convert.cu"
#include "kernels/jungfrau/cuda/sparse.cu"
