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
  constexpr int LANES = 8, ROWS = 6;
#else
  constexpr int LANES = 4, ROWS = 6;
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

  const int64_t below = a_step[1], across = a_step[2], down = b_step[1];
  // R rows from row i, and their sums over k from `first` to `last`.
  auto block = [&](auto rows, int64_t i, int64_t first, int64_t last) {
    constexpr int R = rows;
    for (int64_t j = 0; j < N; j += 2 * LANES) {
      Vector sums[R][2];
#pragma GCC unroll 16
      for (int n = 0; n < 2 * R; n++)
        sums[n / 2][n % 2] = first ? ((Vector*)(c + (i + n / 2) * N + j))[n % 2] : Vector{};
      for (int64_t k = first; k < last; k++) {
        const Vector* pair = (const Vector*)(b + k * down + j);
        const Vector one = pair[0], two = pair[1];
#pragma GCC unroll 8
        for (int r = 0; r < R; r++) {
          const float x = a[(i + r) * below + k * across];
          sums[r][0] += x * one;
          sums[r][1] += x * two;
        }
      }
#pragma GCC unroll 16
      for (int n = 0; n < 2 * R; n++)
        ((Vector*)(c + (i + n / 2) * N + j))[n % 2] = sums[n / 2][n % 2];
    }
  };
  for (int64_t p = 0; p < P; p++, a += a_step[0], b += b_step[0], c += M * N)
    // A stretch of the right matrix stays in the first cache while every row meets it.
    for (int64_t first = 0, last; first < K; first = last) {
      last = K - first > 64 ? first + 64 : K;
      int64_t i = 0;
      for (; i + ROWS <= M; i += ROWS) block(std::integral_constant<int, ROWS>(), i, first, last);
      for (; i + 4 <= M; i += 4) block(std::integral_constant<int, 4>(), i, first, last);
      for (; i + 2 <= M; i += 2) block(std::integral_constant<int, 2>(), i, first, last);
      if (i < M) block(std::integral_constant<int, 1>(), i, first, last);
    }
  return AOTI_TORCH_SUCCESS;
}
