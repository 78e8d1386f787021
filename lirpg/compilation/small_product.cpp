AOTITorchError aoti_torch_cpu_small_product(AtenTensorHandle, AtenTensorHandle, AtenTensorHandle*);

// [P, M, K] times [P, K, N], in float32. The right one's rows are contiguous, and 32 divides N.
// A block of the result stays in registers while its sums run, and nothing is repacked first.
#ifndef __clang__
__attribute__((optimize("O3", "fp-contract=fast")))
#endif
AOTITorchError aoti_torch_cpu_small_product(
    AtenTensorHandle left, AtenTensorHandle right, AtenTensorHandle* result) {
#ifdef __clang__
#pragma clang fp contract(on)
#endif
#if defined(__AVX512F__)
  constexpr int LANES = 16, ROWS = 8;
#elif defined(__AVX__)
  constexpr int LANES = 8, ROWS = 4;
#else
  constexpr int LANES = 4, ROWS = 4;
#endif
  typedef float Vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

  int64_t *left_size, *right_size, *a_step, *b_step;
  aoti_torch_get_sizes(left, &left_size);
  aoti_torch_get_sizes(right, &right_size);
  aoti_torch_get_strides(left, &a_step);
  aoti_torch_get_strides(right, &b_step);
  const int64_t P = left_size[0], M = left_size[1], K = left_size[2], N = right_size[2];
  const int64_t size[] = {P, M, N}, step[] = {M * N, N, 1};
  if (b_step[2] != 1 || N % (2 * LANES) ||
      aoti_torch_empty_strided(
          3, size, step, aoti_torch_dtype_float32(), aoti_torch_device_type_cpu(), 0, result))
    return AOTI_TORCH_FAILURE;
  float *a, *b, *c;
  aoti_torch_get_data_ptr(left, (void**)&a);
  aoti_torch_get_data_ptr(right, (void**)&b);
  aoti_torch_get_data_ptr(*result, (void**)&c);

  const int64_t across = a_step[2], down = b_step[1];
  for (int64_t p = 0; p < P; p++, a += a_step[0], b += b_step[0], c += M * N)
    for (int64_t j = 0; j < N; j += 2 * LANES)
      for (int64_t i = 0; i < M; i += ROWS) {
        Vector sums[ROWS][2] = {};
        int64_t row[ROWS], start[ROWS];  // past the end, the last row is done again
        for (int r = 0; r < ROWS; r++) {
          row[r] = i + r < M ? i + r : M - 1;
          start[r] = row[r] * a_step[1];
        }
        for (int64_t k = 0; k < K; k++) {
          const Vector* pair = (const Vector*)(b + k * down + j);
#pragma GCC unroll 8
          for (int r = 0; r < ROWS; r++) {
            sums[r][0] += a[start[r] + k * across] * pair[0];
            sums[r][1] += a[start[r] + k * across] * pair[1];
          }
        }
#pragma GCC unroll 8
        for (int r = 0; r < ROWS; r++) {
          Vector* pair = (Vector*)(c + row[r] * N + j);
          pair[0] = sums[r][0];
          pair[1] = sums[r][1];
        }
      }
  return AOTI_TORCH_SUCCESS;
}
