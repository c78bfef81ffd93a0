// The ops. Include rushlight.h, not this. Each means what the PyTorch function in its comment means.
// NAME_with also takes the optional arguments, and a name that ends in _ writes to its first.
// Written by tools/index_ops.py from the ops' signatures. Run `make index` to update it.
// clang-format off

// ---- Pointwise: activations

// sigmoid(input)
RUSH_API rush_tensor *rush_sigmoid(rush_tensor *input);
RUSH_API rush_tensor *rush_sigmoid_(rush_tensor *input);
// silu(input)
RUSH_API rush_tensor *rush_silu(rush_tensor *input);
RUSH_API rush_tensor *rush_silu_(rush_tensor *input);
// hardsigmoid(input)
RUSH_API rush_tensor *rush_hardsigmoid(rush_tensor *input);
RUSH_API rush_tensor *rush_hardsigmoid_(rush_tensor *input);
// hardswish(input)
RUSH_API rush_tensor *rush_hardswish(rush_tensor *input);
RUSH_API rush_tensor *rush_hardswish_(rush_tensor *input);
// mish(input)
RUSH_API rush_tensor *rush_mish(rush_tensor *input);
RUSH_API rush_tensor *rush_mish_(rush_tensor *input);
// logsigmoid(input)
RUSH_API rush_tensor *rush_logsigmoid(rush_tensor *input);

// ---- Pointwise: arithmetic

// mul(input, other)
RUSH_API rush_tensor *rush_mul(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_mul_(rush_tensor *input, rush_tensor *other);
// neg(input)
RUSH_API rush_tensor *rush_neg(rush_tensor *input);
RUSH_API rush_tensor *rush_neg_(rush_tensor *input);
// floor_divide(input, other)
RUSH_API rush_tensor *rush_floor_divide(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_floor_divide_(rush_tensor *input, rush_tensor *other);
// remainder(input, other)
RUSH_API rush_tensor *rush_remainder(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_remainder_(rush_tensor *input, rush_tensor *other);
// fmod(input, other)
RUSH_API rush_tensor *rush_fmod(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_fmod_(rush_tensor *input, rush_tensor *other);
// floor(input)
RUSH_API rush_tensor *rush_floor(rush_tensor *input);
RUSH_API rush_tensor *rush_floor_(rush_tensor *input);
// ceil(input)
RUSH_API rush_tensor *rush_ceil(rush_tensor *input);
RUSH_API rush_tensor *rush_ceil_(rush_tensor *input);
// trunc(input)
RUSH_API rush_tensor *rush_trunc(rush_tensor *input);
RUSH_API rush_tensor *rush_trunc_(rush_tensor *input);
// sign(input)
RUSH_API rush_tensor *rush_sign(rush_tensor *input);
RUSH_API rush_tensor *rush_sign_(rush_tensor *input);
// abs(input)
RUSH_API rush_tensor *rush_abs(rush_tensor *input);
RUSH_API rush_tensor *rush_abs_(rush_tensor *input);
// relu(input)
RUSH_API rush_tensor *rush_relu(rush_tensor *input);
RUSH_API rush_tensor *rush_relu_(rush_tensor *input);
// maximum(input, other)
RUSH_API rush_tensor *rush_maximum(rush_tensor *input, rush_tensor *other);
// minimum(input, other)
RUSH_API rush_tensor *rush_minimum(rush_tensor *input, rush_tensor *other);
// fmax(input, other)
RUSH_API rush_tensor *rush_fmax(rush_tensor *input, rush_tensor *other);
// fmin(input, other)
RUSH_API rush_tensor *rush_fmin(rush_tensor *input, rush_tensor *other);
// clamp_min(input, min)
RUSH_API rush_tensor *rush_clamp_min(rush_tensor *input, rush_tensor *min);
RUSH_API rush_tensor *rush_clamp_min_(rush_tensor *input, rush_tensor *min);
// clamp_max(input, max)
RUSH_API rush_tensor *rush_clamp_max(rush_tensor *input, rush_tensor *max);
RUSH_API rush_tensor *rush_clamp_max_(rush_tensor *input, rush_tensor *max);
// eq(input, other)
RUSH_API rush_tensor *rush_eq(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_eq_(rush_tensor *input, rush_tensor *other);
// ne(input, other)
RUSH_API rush_tensor *rush_ne(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_ne_(rush_tensor *input, rush_tensor *other);
// lt(input, other)
RUSH_API rush_tensor *rush_lt(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_lt_(rush_tensor *input, rush_tensor *other);
// le(input, other)
RUSH_API rush_tensor *rush_le(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_le_(rush_tensor *input, rush_tensor *other);
// gt(input, other)
RUSH_API rush_tensor *rush_gt(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_gt_(rush_tensor *input, rush_tensor *other);
// ge(input, other)
RUSH_API rush_tensor *rush_ge(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_ge_(rush_tensor *input, rush_tensor *other);

// ---- Pointwise: bitwise

// bitwise_and(input, other)
RUSH_API rush_tensor *rush_bitwise_and(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_bitwise_and_(rush_tensor *input, rush_tensor *other);
// bitwise_or(input, other)
RUSH_API rush_tensor *rush_bitwise_or(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_bitwise_or_(rush_tensor *input, rush_tensor *other);
// bitwise_xor(input, other)
RUSH_API rush_tensor *rush_bitwise_xor(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_bitwise_xor_(rush_tensor *input, rush_tensor *other);
// bitwise_left_shift(input, other)
RUSH_API rush_tensor *rush_bitwise_left_shift(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_bitwise_left_shift_(rush_tensor *input, rush_tensor *other);
// bitwise_right_shift(input, other)
RUSH_API rush_tensor *rush_bitwise_right_shift(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_bitwise_right_shift_(rush_tensor *input, rush_tensor *other);

// ---- Pointwise: elementary

// true_divide(input, other)
RUSH_API rush_tensor *rush_true_divide(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_true_divide_(rush_tensor *input, rush_tensor *other);
// reciprocal(input)
RUSH_API rush_tensor *rush_reciprocal(rush_tensor *input);
RUSH_API rush_tensor *rush_reciprocal_(rush_tensor *input);
// sqrt(input)
RUSH_API rush_tensor *rush_sqrt(rush_tensor *input);
RUSH_API rush_tensor *rush_sqrt_(rush_tensor *input);
// rsqrt(input)
RUSH_API rush_tensor *rush_rsqrt(rush_tensor *input);
RUSH_API rush_tensor *rush_rsqrt_(rush_tensor *input);
// hypot(input, other)
RUSH_API rush_tensor *rush_hypot(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_hypot_(rush_tensor *input, rush_tensor *other);
// copysign(input, other)
RUSH_API rush_tensor *rush_copysign(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_copysign_(rush_tensor *input, rush_tensor *other);
// exp(input)
RUSH_API rush_tensor *rush_exp(rush_tensor *input);
RUSH_API rush_tensor *rush_exp_(rush_tensor *input);
// exp2(input)
RUSH_API rush_tensor *rush_exp2(rush_tensor *input);
RUSH_API rush_tensor *rush_exp2_(rush_tensor *input);
// expm1(input)
RUSH_API rush_tensor *rush_expm1(rush_tensor *input);
RUSH_API rush_tensor *rush_expm1_(rush_tensor *input);
// log(input)
RUSH_API rush_tensor *rush_log(rush_tensor *input);
RUSH_API rush_tensor *rush_log_(rush_tensor *input);
// log2(input)
RUSH_API rush_tensor *rush_log2(rush_tensor *input);
RUSH_API rush_tensor *rush_log2_(rush_tensor *input);
// log10(input)
RUSH_API rush_tensor *rush_log10(rush_tensor *input);
RUSH_API rush_tensor *rush_log10_(rush_tensor *input);
// log1p(input)
RUSH_API rush_tensor *rush_log1p(rush_tensor *input);
RUSH_API rush_tensor *rush_log1p_(rush_tensor *input);
// xlogy(input, other)
RUSH_API rush_tensor *rush_xlogy(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_xlogy_(rush_tensor *input, rush_tensor *other);
// logaddexp(input, other)
RUSH_API rush_tensor *rush_logaddexp(rush_tensor *input, rush_tensor *other);
// sin(input)
RUSH_API rush_tensor *rush_sin(rush_tensor *input);
RUSH_API rush_tensor *rush_sin_(rush_tensor *input);
// cos(input)
RUSH_API rush_tensor *rush_cos(rush_tensor *input);
RUSH_API rush_tensor *rush_cos_(rush_tensor *input);
// tan(input)
RUSH_API rush_tensor *rush_tan(rush_tensor *input);
RUSH_API rush_tensor *rush_tan_(rush_tensor *input);
// asin(input)
RUSH_API rush_tensor *rush_asin(rush_tensor *input);
RUSH_API rush_tensor *rush_asin_(rush_tensor *input);
// acos(input)
RUSH_API rush_tensor *rush_acos(rush_tensor *input);
RUSH_API rush_tensor *rush_acos_(rush_tensor *input);
// atan(input)
RUSH_API rush_tensor *rush_atan(rush_tensor *input);
RUSH_API rush_tensor *rush_atan_(rush_tensor *input);
// atan2(input, other)
RUSH_API rush_tensor *rush_atan2(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_atan2_(rush_tensor *input, rush_tensor *other);
// sinh(input)
RUSH_API rush_tensor *rush_sinh(rush_tensor *input);
RUSH_API rush_tensor *rush_sinh_(rush_tensor *input);
// cosh(input)
RUSH_API rush_tensor *rush_cosh(rush_tensor *input);
RUSH_API rush_tensor *rush_cosh_(rush_tensor *input);
// tanh(input)
RUSH_API rush_tensor *rush_tanh(rush_tensor *input);
RUSH_API rush_tensor *rush_tanh_(rush_tensor *input);
// asinh(input)
RUSH_API rush_tensor *rush_asinh(rush_tensor *input);
RUSH_API rush_tensor *rush_asinh_(rush_tensor *input);
// acosh(input)
RUSH_API rush_tensor *rush_acosh(rush_tensor *input);
RUSH_API rush_tensor *rush_acosh_(rush_tensor *input);
// atanh(input)
RUSH_API rush_tensor *rush_atanh(rush_tensor *input);
RUSH_API rush_tensor *rush_atanh_(rush_tensor *input);
// erf(input)
RUSH_API rush_tensor *rush_erf(rush_tensor *input);
RUSH_API rush_tensor *rush_erf_(rush_tensor *input);
// erfc(input)
RUSH_API rush_tensor *rush_erfc(rush_tensor *input);
RUSH_API rush_tensor *rush_erfc_(rush_tensor *input);
// erfinv(input)
RUSH_API rush_tensor *rush_erfinv(rush_tensor *input);
RUSH_API rush_tensor *rush_erfinv_(rush_tensor *input);
// lgamma(input)
RUSH_API rush_tensor *rush_lgamma(rush_tensor *input);
RUSH_API rush_tensor *rush_lgamma_(rush_tensor *input);
// digamma(input)
RUSH_API rush_tensor *rush_digamma(rush_tensor *input);
RUSH_API rush_tensor *rush_digamma_(rush_tensor *input);

// ---- Complex: parts

// view_as_real(input)
RUSH_API rush_tensor *rush_view_as_real(rush_tensor *input);
// view_as_complex(input)
RUSH_API rush_tensor *rush_view_as_complex(rush_tensor *input);
// real(input)
RUSH_API rush_tensor *rush_real(rush_tensor *input);
// imag(input)
RUSH_API rush_tensor *rush_imag(rush_tensor *input);
// angle(input)
RUSH_API rush_tensor *rush_angle(rush_tensor *input);
// isreal(input)
RUSH_API rush_tensor *rush_isreal(rush_tensor *input);
// complex(real, imag)
RUSH_API rush_tensor *rush_complex(rush_tensor *real, rush_tensor *imag);
// polar(abs, angle)
RUSH_API rush_tensor *rush_polar(rush_tensor *abs, rush_tensor *angle);
// conj(input)
RUSH_API rush_tensor *rush_conj(rush_tensor *input);
// conj_physical(input)
RUSH_API rush_tensor *rush_conj_physical(rush_tensor *input);
RUSH_API rush_tensor *rush_conj_physical_(rush_tensor *input);
// conj(input)
RUSH_API rush_tensor *rush_conj_view(rush_tensor *input);
// _neg_view(input)
RUSH_API rush_tensor *rush_neg_view(rush_tensor *input);
// resolve_conj(input)
RUSH_API rush_tensor *rush_resolve_conj(rush_tensor *input);
// resolve_neg(input)
RUSH_API rush_tensor *rush_resolve_neg(rush_tensor *input);
// adjoint(input)
RUSH_API rush_tensor *rush_adjoint(rush_tensor *input);
// adjoint(input)
RUSH_API rush_tensor *rush_adjoint_view(rush_tensor *input);

// ---- Indexing: gather scatter

// gather(input, dim, index)
RUSH_API rush_tensor *rush_gather(rush_tensor *input, int64_t dim, rush_tensor *index);
// gather(input, dim, index, sparse_grad)
RUSH_API rush_tensor *rush_gather_dense(rush_tensor *input, int64_t dim, rush_tensor *index, bool sparse_grad);
// scatter(input, dim, index, src)
RUSH_API rush_tensor *rush_scatter(rush_tensor *input, int64_t dim, rush_tensor *index, rush_tensor *src);
RUSH_API rush_tensor *rush_scatter_(rush_tensor *input, int64_t dim, rush_tensor *index, rush_tensor *src);
// scatter(input, dim, index, value)
RUSH_API rush_tensor *rush_scatter_value(rush_tensor *input, int64_t dim, rush_tensor *index, rush_tensor *value);
RUSH_API rush_tensor *rush_scatter_value_(rush_tensor *input, int64_t dim, rush_tensor *index, rush_tensor *value);
// scatter_add(input, dim, index, src)
RUSH_API rush_tensor *rush_scatter_add(rush_tensor *input, int64_t dim, rush_tensor *index, rush_tensor *src);
RUSH_API rush_tensor *rush_scatter_add_(rush_tensor *input, int64_t dim, rush_tensor *index, rush_tensor *src);
// scatter_reduce(input, dim, index, src, reduce, include_self=True)
RUSH_API rush_tensor *rush_scatter_reduce(rush_tensor *input, int64_t dim, rush_tensor *index, rush_tensor *src, const char *reduce);
RUSH_API rush_tensor *rush_scatter_reduce_with(rush_tensor *input, int64_t dim, rush_tensor *index, rush_tensor *src, const char *reduce, bool include_self);
RUSH_API rush_tensor *rush_scatter_reduce_(rush_tensor *input, int64_t dim, rush_tensor *index, rush_tensor *src, const char *reduce);
RUSH_API rush_tensor *rush_scatter_reduce_with_(rush_tensor *input, int64_t dim, rush_tensor *index, rush_tensor *src, const char *reduce, bool include_self);
// scatter(input, dim, index, src, reduce)
RUSH_API rush_tensor *rush_scatter_combining(rush_tensor *input, int64_t dim, rush_tensor *index, rush_tensor *src, const char *reduce);
RUSH_API rush_tensor *rush_scatter_combining_(rush_tensor *input, int64_t dim, rush_tensor *index, rush_tensor *src, const char *reduce);
// scatter(input, dim, index, value, reduce)
RUSH_API rush_tensor *rush_scatter_value_combining(rush_tensor *input, int64_t dim, rush_tensor *index, rush_tensor *value, const char *reduce);
RUSH_API rush_tensor *rush_scatter_value_combining_(rush_tensor *input, int64_t dim, rush_tensor *index, rush_tensor *value, const char *reduce);
// index_reduce(input, dim, index, source, reduce, include_self=True)
RUSH_API rush_tensor *rush_index_reduce(rush_tensor *input, int64_t dim, rush_tensor *index, rush_tensor *source, const char *reduce);
RUSH_API rush_tensor *rush_index_reduce_with(rush_tensor *input, int64_t dim, rush_tensor *index, rush_tensor *source, const char *reduce, bool include_self);
RUSH_API rush_tensor *rush_index_reduce_(rush_tensor *input, int64_t dim, rush_tensor *index, rush_tensor *source, const char *reduce);
RUSH_API rush_tensor *rush_index_reduce_with_(rush_tensor *input, int64_t dim, rush_tensor *index, rush_tensor *source, const char *reduce, bool include_self);
// take_along_dim(input, indices, dim=None)
RUSH_API rush_tensor *rush_take_along_dim(rush_tensor *input, rush_tensor *indices);
RUSH_API rush_tensor *rush_take_along_dim_with(rush_tensor *input, rush_tensor *indices, int64_t dim);
// one_hot(tensor, num_classes=-1)
RUSH_API rush_tensor *rush_one_hot(rush_tensor *tensor);
RUSH_API rush_tensor *rush_one_hot_with(rush_tensor *tensor, int64_t num_classes);

// ---- Indexing: index

// index_select(input, dim, index)
RUSH_API rush_tensor *rush_index_select(rush_tensor *input, int64_t dim, rush_tensor *index);
// index_add(input, dim, index, source, alpha=None)
RUSH_API rush_tensor *rush_index_add(rush_tensor *input, int64_t dim, rush_tensor *index, rush_tensor *source);
RUSH_API rush_tensor *rush_index_add_with(rush_tensor *input, int64_t dim, rush_tensor *index, rush_tensor *source, rush_tensor *alpha);
RUSH_API rush_tensor *rush_index_add_(rush_tensor *input, int64_t dim, rush_tensor *index, rush_tensor *source);
RUSH_API rush_tensor *rush_index_add_with_(rush_tensor *input, int64_t dim, rush_tensor *index, rush_tensor *source, rush_tensor *alpha);
// index_copy(input, dim, index, source)
RUSH_API rush_tensor *rush_index_copy(rush_tensor *input, int64_t dim, rush_tensor *index, rush_tensor *source);
RUSH_API rush_tensor *rush_index_copy_(rush_tensor *input, int64_t dim, rush_tensor *index, rush_tensor *source);
// index_fill(input, dim, index, value)
RUSH_API rush_tensor *rush_index_fill(rush_tensor *input, int64_t dim, rush_tensor *index, rush_tensor *value);
RUSH_API rush_tensor *rush_index_fill_(rush_tensor *input, int64_t dim, rush_tensor *index, rush_tensor *value);
// take(input, index)
RUSH_API rush_tensor *rush_take(rush_tensor *input, rush_tensor *index);
// embedding(input, weight, padding_idx=None)
RUSH_API rush_tensor *rush_embedding(rush_tensor *input, rush_tensor *weight);
RUSH_API rush_tensor *rush_embedding_with(rush_tensor *input, rush_tensor *weight, int64_t padding_idx);

// ---- Indexing: index lists

// tril_indices(row, col, offset=0, dtype=None)
RUSH_API rush_tensor *rush_tril_indices(int64_t row, int64_t col);
RUSH_API rush_tensor *rush_tril_indices_with(int64_t row, int64_t col, int64_t offset, rush_dtype dtype);
// triu_indices(row, col, offset=0, dtype=None)
RUSH_API rush_tensor *rush_triu_indices(int64_t row, int64_t col);
RUSH_API rush_tensor *rush_triu_indices_with(int64_t row, int64_t col, int64_t offset, rush_dtype dtype);
// unravel_index(indices, shape) -> a list
RUSH_API rush_list rush_unravel_index(rush_tensor *indices, rush_ints shape);
// nonzero_static(input, size, fill_value=-1)
RUSH_API rush_tensor *rush_nonzero_static(rush_tensor *input, int64_t size, int64_t fill_value);

// ---- Indexing: slice scatter

// select_scatter(input, src, dim, index)
RUSH_API rush_tensor *rush_select_scatter(rush_tensor *input, rush_tensor *src, int64_t dim, int64_t index);
// slice_scatter(input, src, dim=0, start=None, end=None, step=1)
RUSH_API rush_tensor *rush_slice_scatter(rush_tensor *input, rush_tensor *src);
RUSH_API rush_tensor *rush_slice_scatter_with(rush_tensor *input, rush_tensor *src, int64_t dim, int64_t start, int64_t end, int64_t step);
// diagonal_scatter(input, src, offset=0, dim1=0, dim2=1)
RUSH_API rush_tensor *rush_diagonal_scatter(rush_tensor *input, rush_tensor *src);
RUSH_API rush_tensor *rush_diagonal_scatter_with(rush_tensor *input, rush_tensor *src, int64_t offset, int64_t dim1, int64_t dim2);
// as_strided_scatter(input, src, size, stride, storage_offset=None)
RUSH_API rush_tensor *rush_as_strided_scatter(rush_tensor *input, rush_tensor *src, rush_ints size, rush_ints stride);
RUSH_API rush_tensor *rush_as_strided_scatter_with(rush_tensor *input, rush_tensor *src, rush_ints size, rush_ints stride, int64_t storage_offset);
// fill(input, value)
RUSH_API rush_tensor *rush_filled(rush_tensor *input, rush_tensor *value);
// fill_diagonal_(input, fill_value, wrap=False)
RUSH_API rush_tensor *rush_fill_diagonal_(rush_tensor *input, rush_tensor *fill_value);
RUSH_API rush_tensor *rush_fill_diagonal_with_(rush_tensor *input, rush_tensor *fill_value, bool wrap);
// masked_scatter(input, mask, source)
RUSH_API rush_tensor *rush_masked_scatter(rush_tensor *input, rush_tensor *mask, rush_tensor *source);
RUSH_API rush_tensor *rush_masked_scatter_(rush_tensor *input, rush_tensor *mask, rush_tensor *source);
// put(input, index, source, accumulate=False)
RUSH_API rush_tensor *rush_put(rush_tensor *input, rush_tensor *index, rush_tensor *source);
RUSH_API rush_tensor *rush_put_with(rush_tensor *input, rush_tensor *index, rush_tensor *source, bool accumulate);
RUSH_API rush_tensor *rush_put_(rush_tensor *input, rush_tensor *index, rush_tensor *source);
RUSH_API rush_tensor *rush_put_with_(rush_tensor *input, rush_tensor *index, rush_tensor *source, bool accumulate);

// ---- Indexing: subscript

// argwhere(input)
RUSH_API rush_tensor *rush_nonzero(rush_tensor *input);
// masked_select(input, mask)
RUSH_API rush_tensor *rush_masked_select(rush_tensor *input, rush_tensor *mask);
// index_put(input, indices, values, accumulate=False)
RUSH_API rush_tensor *rush_index_put(rush_tensor *input, rush_list indices, rush_tensor *values);
RUSH_API rush_tensor *rush_index_put_with(rush_tensor *input, rush_list indices, rush_tensor *values, bool accumulate);
RUSH_API rush_tensor *rush_index_put_(rush_tensor *input, rush_list indices, rush_tensor *values);
RUSH_API rush_tensor *rush_index_put_with_(rush_tensor *input, rush_list indices, rush_tensor *values, bool accumulate);

// ---- Linalg: contractions

// tensordot(a, b, dims_a, dims_b)
RUSH_API rush_tensor *rush_tensordot(rush_tensor *a, rush_tensor *b, rush_ints dims_a, rush_ints dims_b);
// vdot(input, other)
RUSH_API rush_tensor *rush_vdot(rush_tensor *input, rush_tensor *other);
// inner(input, other)
RUSH_API rush_tensor *rush_inner(rush_tensor *input, rush_tensor *other);
// kron(input, other)
RUSH_API rush_tensor *rush_kron(rush_tensor *input, rush_tensor *other);
// cross(input, other, dim=None)
RUSH_API rush_tensor *rush_cross(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_cross_with(rush_tensor *input, rush_tensor *other, int64_t dim);
// addmv(input, mat, vec, beta=None, alpha=None)
RUSH_API rush_tensor *rush_addmv(rush_tensor *input, rush_tensor *mat, rush_tensor *vec);
RUSH_API rush_tensor *rush_addmv_with(rush_tensor *input, rush_tensor *mat, rush_tensor *vec, rush_tensor *beta, rush_tensor *alpha);
RUSH_API rush_tensor *rush_addmv_(rush_tensor *input, rush_tensor *mat, rush_tensor *vec);
RUSH_API rush_tensor *rush_addmv_with_(rush_tensor *input, rush_tensor *mat, rush_tensor *vec, rush_tensor *beta, rush_tensor *alpha);
// addbmm(input, batch1, batch2, beta=None, alpha=None)
RUSH_API rush_tensor *rush_addbmm(rush_tensor *input, rush_tensor *batch1, rush_tensor *batch2);
RUSH_API rush_tensor *rush_addbmm_with(rush_tensor *input, rush_tensor *batch1, rush_tensor *batch2, rush_tensor *beta, rush_tensor *alpha);
RUSH_API rush_tensor *rush_addbmm_(rush_tensor *input, rush_tensor *batch1, rush_tensor *batch2);
RUSH_API rush_tensor *rush_addbmm_with_(rush_tensor *input, rush_tensor *batch1, rush_tensor *batch2, rush_tensor *beta, rush_tensor *alpha);
// addr(input, vec1, vec2, beta=None, alpha=None)
RUSH_API rush_tensor *rush_addr(rush_tensor *input, rush_tensor *vec1, rush_tensor *vec2);
RUSH_API rush_tensor *rush_addr_with(rush_tensor *input, rush_tensor *vec1, rush_tensor *vec2, rush_tensor *beta, rush_tensor *alpha);
RUSH_API rush_tensor *rush_addr_(rush_tensor *input, rush_tensor *vec1, rush_tensor *vec2);
RUSH_API rush_tensor *rush_addr_with_(rush_tensor *input, rush_tensor *vec1, rush_tensor *vec2, rush_tensor *beta, rush_tensor *alpha);

// ---- Linalg: eigen

// linalg_eigh(input, UPLO='L') -> eigenvalues, eigenvectors
RUSH_API rush_list rush_linalg_eigh(rush_tensor *input);
RUSH_API rush_list rush_linalg_eigh_with(rush_tensor *input, const char *UPLO);
// linalg_eigvalsh(input, UPLO='L')
RUSH_API rush_tensor *rush_linalg_eigvalsh(rush_tensor *input);
RUSH_API rush_tensor *rush_linalg_eigvalsh_with(rush_tensor *input, const char *UPLO);
// linalg_eig(input) -> eigenvalues, eigenvectors
RUSH_API rush_list rush_linalg_eig(rush_tensor *input);
// linalg_eigvals(input)
RUSH_API rush_tensor *rush_linalg_eigvals(rush_tensor *input);

// ---- Linalg: einsum

// einsum(equation, operands)
RUSH_API rush_tensor *rush_einsum(const char *equation, rush_list operands);

// ---- Linalg: grouped

// grouped_mm(mat_a, mat_b, offs=None, bias=None, out_dtype=None)
RUSH_API rush_tensor *rush_grouped_mm(rush_tensor *mat_a, rush_tensor *mat_b);
RUSH_API rush_tensor *rush_grouped_mm_with(rush_tensor *mat_a, rush_tensor *mat_b, rush_tensor *offs, rush_tensor *bias, rush_dtype out_dtype);

// ---- Linalg: ldl

// linalg_ldl_factor_ex(input, hermitian=False, check_errors=False) -> LD, pivots, info
RUSH_API rush_list rush_linalg_ldl_factor_ex(rush_tensor *input);
RUSH_API rush_list rush_linalg_ldl_factor_ex_with(rush_tensor *input, bool hermitian, bool check_errors);
// linalg_ldl_factor(input, hermitian=False) -> LD, pivots
RUSH_API rush_list rush_linalg_ldl_factor(rush_tensor *input);
RUSH_API rush_list rush_linalg_ldl_factor_with(rush_tensor *input, bool hermitian);
// linalg_ldl_solve(LD, pivots, B, hermitian=False)
RUSH_API rush_tensor *rush_linalg_ldl_solve(rush_tensor *LD, rush_tensor *pivots, rush_tensor *B);
RUSH_API rush_tensor *rush_linalg_ldl_solve_with(rush_tensor *LD, rush_tensor *pivots, rush_tensor *B, bool hermitian);

// ---- Linalg: low rank

// svd_lowrank(A, q=6, niter=2, M=None) -> U, S, V
RUSH_API rush_list rush_svd_lowrank(rush_tensor *A);
RUSH_API rush_list rush_svd_lowrank_with(rush_tensor *A, int64_t q, int64_t niter, rush_tensor *M);
// pca_lowrank(A, q=None, center=True, niter=2) -> U, S, V
RUSH_API rush_list rush_pca_lowrank(rush_tensor *A);
RUSH_API rush_list rush_pca_lowrank_with(rush_tensor *A, int64_t q, bool center, int64_t niter);

// ---- Linalg: lu

// linalg_lu_factor_ex(A, pivot=True, check_errors=False) -> LU, pivots, info
RUSH_API rush_list rush_linalg_lu_factor_ex(rush_tensor *A);
RUSH_API rush_list rush_linalg_lu_factor_ex_with(rush_tensor *A, bool pivot, bool check_errors);
// linalg_lu_factor(A, pivot=True) -> LU, pivots
RUSH_API rush_list rush_linalg_lu_factor(rush_tensor *A);
RUSH_API rush_list rush_linalg_lu_factor_with(rush_tensor *A, bool pivot);
// lu_unpack(LU_data, LU_pivots, unpack_data=True, unpack_pivots=True) -> P, L, U
RUSH_API rush_list rush_lu_unpack(rush_tensor *LU_data, rush_tensor *LU_pivots);
RUSH_API rush_list rush_lu_unpack_with(rush_tensor *LU_data, rush_tensor *LU_pivots, bool unpack_data, bool unpack_pivots);
// linalg_lu(A, pivot=True) -> P, L, U
RUSH_API rush_list rush_linalg_lu(rush_tensor *A);
RUSH_API rush_list rush_linalg_lu_with(rush_tensor *A, bool pivot);
// linalg_lu_solve(LU, pivots, B, left=True, adjoint=False)
RUSH_API rush_tensor *rush_linalg_lu_solve(rush_tensor *LU, rush_tensor *pivots, rush_tensor *B);
RUSH_API rush_tensor *rush_linalg_lu_solve_with(rush_tensor *LU, rush_tensor *pivots, rush_tensor *B, bool left, bool adjoint);
// lu_solve(input, LU_data, LU_pivots)
RUSH_API rush_tensor *rush_lu_solve(rush_tensor *input, rush_tensor *LU_data, rush_tensor *LU_pivots);

// ---- Linalg: matmul

// linear(input, weight, bias=None)
RUSH_API rush_tensor *rush_linear(rush_tensor *input, rush_tensor *weight, rush_tensor *bias);
// matmul(input, other)
RUSH_API rush_tensor *rush_matmul(rush_tensor *input, rush_tensor *other);
// dot(input, tensor)
RUSH_API rush_tensor *rush_dot(rush_tensor *input, rush_tensor *tensor);
// mv(input, vec)
RUSH_API rush_tensor *rush_mv(rush_tensor *input, rush_tensor *vec);
// mm(input, mat2)
RUSH_API rush_tensor *rush_mm(rush_tensor *input, rush_tensor *mat2);
// bmm(input, mat2)
RUSH_API rush_tensor *rush_bmm(rush_tensor *input, rush_tensor *mat2);
// addmm(input, mat1, mat2, beta=None, alpha=None)
RUSH_API rush_tensor *rush_addmm(rush_tensor *input, rush_tensor *mat1, rush_tensor *mat2);
RUSH_API rush_tensor *rush_addmm_with(rush_tensor *input, rush_tensor *mat1, rush_tensor *mat2, rush_tensor *beta, rush_tensor *alpha);
RUSH_API rush_tensor *rush_addmm_(rush_tensor *input, rush_tensor *mat1, rush_tensor *mat2);
RUSH_API rush_tensor *rush_addmm_with_(rush_tensor *input, rush_tensor *mat1, rush_tensor *mat2, rush_tensor *beta, rush_tensor *alpha);
// baddbmm(input, batch1, batch2, beta=None, alpha=None)
RUSH_API rush_tensor *rush_baddbmm(rush_tensor *input, rush_tensor *batch1, rush_tensor *batch2);
RUSH_API rush_tensor *rush_baddbmm_with(rush_tensor *input, rush_tensor *batch1, rush_tensor *batch2, rush_tensor *beta, rush_tensor *alpha);
RUSH_API rush_tensor *rush_baddbmm_(rush_tensor *input, rush_tensor *batch1, rush_tensor *batch2);
RUSH_API rush_tensor *rush_baddbmm_with_(rush_tensor *input, rush_tensor *batch1, rush_tensor *batch2, rush_tensor *beta, rush_tensor *alpha);
// outer(input, vec2)
RUSH_API rush_tensor *rush_outer(rush_tensor *input, rush_tensor *vec2);

// ---- Linalg: matrix exp

// linalg_matrix_exp(input)
RUSH_API rush_tensor *rush_linalg_matrix_exp(rush_tensor *input);
// matrix_exp(input)
RUSH_API rush_tensor *rush_matrix_exp(rush_tensor *input);

// ---- Linalg: norms

// linalg_vector_norm(input, ord=2.0, dim=None, keepdim=False, dtype=None)
RUSH_API rush_tensor *rush_linalg_vector_norm(rush_tensor *input);
RUSH_API rush_tensor *rush_linalg_vector_norm_with(rush_tensor *input, double ord, rush_ints dim, bool keepdim, rush_dtype dtype);
// linalg_matrix_norm(input, ord='fro', dim=None, keepdim=False, dtype=None)
RUSH_API rush_tensor *rush_linalg_matrix_norm(rush_tensor *input);
RUSH_API rush_tensor *rush_linalg_matrix_norm_with(rush_tensor *input, const char *ord, rush_ints dim, bool keepdim, rush_dtype dtype);
// linalg_matrix_norm(input, ord, dim=None, keepdim=False, dtype=None)
RUSH_API rush_tensor *rush_linalg_matrix_p_norm(rush_tensor *input, double ord);
RUSH_API rush_tensor *rush_linalg_matrix_p_norm_with(rush_tensor *input, double ord, rush_ints dim, bool keepdim, rush_dtype dtype);
// linalg_norm(input, ord=None, dim=None, keepdim=False, dtype=None)
RUSH_API rush_tensor *rush_linalg_norm(rush_tensor *input);
RUSH_API rush_tensor *rush_linalg_norm_with(rush_tensor *input, double ord, rush_ints dim, bool keepdim, rush_dtype dtype);
// linalg_norm(input, ord, dim=None, keepdim=False, dtype=None)
RUSH_API rush_tensor *rush_linalg_norm_named(rush_tensor *input, const char *ord);
RUSH_API rush_tensor *rush_linalg_norm_named_with(rush_tensor *input, const char *ord, rush_ints dim, bool keepdim, rush_dtype dtype);
// linalg_cond(input, p=None)
RUSH_API rush_tensor *rush_linalg_cond(rush_tensor *input);
RUSH_API rush_tensor *rush_linalg_cond_with(rush_tensor *input, double p);
// linalg_cond(input, p)
RUSH_API rush_tensor *rush_linalg_cond_named(rush_tensor *input, const char *p);

// ---- Linalg: qr

// geqrf(input) -> a, tau
RUSH_API rush_list rush_geqrf(rush_tensor *input);
// linalg_householder_product(input, tau)
RUSH_API rush_tensor *rush_linalg_householder_product(rush_tensor *input, rush_tensor *tau);
// orgqr(input, input2)
RUSH_API rush_tensor *rush_orgqr(rush_tensor *input, rush_tensor *input2);
// ormqr(input, input2, input3, left=True, transpose=False)
RUSH_API rush_tensor *rush_ormqr(rush_tensor *input, rush_tensor *input2, rush_tensor *input3);
RUSH_API rush_tensor *rush_ormqr_with(rush_tensor *input, rush_tensor *input2, rush_tensor *input3, bool left, bool transpose);
// linalg_qr(A, mode='reduced') -> Q, R
RUSH_API rush_list rush_linalg_qr(rush_tensor *A);
RUSH_API rush_list rush_linalg_qr_with(rush_tensor *A, const char *mode);
// qr(input, some=True) -> Q, R
RUSH_API rush_list rush_qr(rush_tensor *input);
RUSH_API rush_list rush_qr_with(rush_tensor *input, bool some);

// ---- Linalg: solve

// linalg_solve_ex(A, B, left=True, check_errors=False) -> result, info
RUSH_API rush_list rush_linalg_solve_ex(rush_tensor *A, rush_tensor *B);
RUSH_API rush_list rush_linalg_solve_ex_with(rush_tensor *A, rush_tensor *B, bool left, bool check_errors);
// linalg_solve(A, B, left=True)
RUSH_API rush_tensor *rush_linalg_solve(rush_tensor *A, rush_tensor *B);
RUSH_API rush_tensor *rush_linalg_solve_with(rush_tensor *A, rush_tensor *B, bool left);
// linalg_inv_ex(A, check_errors=False) -> inverse, info
RUSH_API rush_list rush_linalg_inv_ex(rush_tensor *A);
RUSH_API rush_list rush_linalg_inv_ex_with(rush_tensor *A, bool check_errors);
// linalg_inv(A)
RUSH_API rush_tensor *rush_linalg_inv(rush_tensor *A);
// inverse(input)
RUSH_API rush_tensor *rush_inverse(rush_tensor *input);
// linalg_det(A)
RUSH_API rush_tensor *rush_linalg_det(rush_tensor *A);
// det(input)
RUSH_API rush_tensor *rush_det(rush_tensor *input);
// linalg_slogdet(A) -> sign, logabsdet
RUSH_API rush_list rush_linalg_slogdet(rush_tensor *A);
// slogdet(input) -> sign, logabsdet
RUSH_API rush_list rush_slogdet(rush_tensor *input);
// logdet(input)
RUSH_API rush_tensor *rush_logdet(rush_tensor *input);
// linalg_tensorinv(input, ind=2)
RUSH_API rush_tensor *rush_linalg_tensorinv(rush_tensor *input);
RUSH_API rush_tensor *rush_linalg_tensorinv_with(rush_tensor *input, int64_t ind);
// linalg_tensorsolve(input, other, dims=None)
RUSH_API rush_tensor *rush_linalg_tensorsolve(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_linalg_tensorsolve_with(rush_tensor *input, rush_tensor *other, rush_ints dims);

// ---- Linalg: svd

// linalg_svd(A, full_matrices=True, driver=None) -> U, S, Vh
RUSH_API rush_list rush_linalg_svd(rush_tensor *A);
RUSH_API rush_list rush_linalg_svd_with(rush_tensor *A, bool full_matrices, const char *driver);
// linalg_svdvals(A, driver=None)
RUSH_API rush_tensor *rush_linalg_svdvals(rush_tensor *A);
RUSH_API rush_tensor *rush_linalg_svdvals_with(rush_tensor *A, const char *driver);
// svd(input, some=True, compute_uv=True) -> U, S, V
RUSH_API rush_list rush_svd(rush_tensor *input);
RUSH_API rush_list rush_svd_with(rush_tensor *input, bool some, bool compute_uv);
// linalg_matrix_rank(input, atol=None, rtol=None, hermitian=False)
RUSH_API rush_tensor *rush_linalg_matrix_rank(rush_tensor *input);
RUSH_API rush_tensor *rush_linalg_matrix_rank_with(rush_tensor *input, rush_tensor *atol, rush_tensor *rtol, bool hermitian);
// linalg_matrix_rank(input, tol, hermitian=False)
RUSH_API rush_tensor *rush_linalg_matrix_rank_above(rush_tensor *input, rush_tensor *tol);
RUSH_API rush_tensor *rush_linalg_matrix_rank_above_with(rush_tensor *input, rush_tensor *tol, bool hermitian);
// linalg_pinv(input, atol=None, rtol=None, hermitian=False)
RUSH_API rush_tensor *rush_linalg_pinv(rush_tensor *input);
RUSH_API rush_tensor *rush_linalg_pinv_with(rush_tensor *input, rush_tensor *atol, rush_tensor *rtol, bool hermitian);
// linalg_pinv(input, rcond, hermitian=False)
RUSH_API rush_tensor *rush_linalg_pinv_above(rush_tensor *input, rush_tensor *rcond);
RUSH_API rush_tensor *rush_linalg_pinv_above_with(rush_tensor *input, rush_tensor *rcond, bool hermitian);
// pinverse(input, rcond=1e-15)
RUSH_API rush_tensor *rush_pinverse(rush_tensor *input);
RUSH_API rush_tensor *rush_pinverse_with(rush_tensor *input, double rcond);
// linalg_lstsq(input, b, rcond=None, driver=None) -> solution, residuals, rank, singular_values
RUSH_API rush_list rush_linalg_lstsq(rush_tensor *input, rush_tensor *b);
RUSH_API rush_list rush_linalg_lstsq_with(rush_tensor *input, rush_tensor *b, double rcond, const char *driver);

// ---- Linalg: triangular

// linalg_solve_triangular(input, B, upper, left=True, unitriangular=False)
RUSH_API rush_tensor *rush_linalg_solve_triangular(rush_tensor *input, rush_tensor *B);
RUSH_API rush_tensor *rush_linalg_solve_triangular_with(rush_tensor *input, rush_tensor *B, bool upper, bool left, bool unitriangular);
// triangular_solve(input, A, upper=True, transpose=False, unitriangular=False) -> solution, cloned_coefficient
RUSH_API rush_list rush_triangular_solve(rush_tensor *input, rush_tensor *A);
RUSH_API rush_list rush_triangular_solve_with(rush_tensor *input, rush_tensor *A, bool upper, bool transpose, bool unitriangular);
// linalg_cholesky_ex(input, upper=False, check_errors=False) -> L, info
RUSH_API rush_list rush_linalg_cholesky_ex(rush_tensor *input);
RUSH_API rush_list rush_linalg_cholesky_ex_with(rush_tensor *input, bool upper, bool check_errors);
// linalg_cholesky(input, upper=False)
RUSH_API rush_tensor *rush_linalg_cholesky(rush_tensor *input);
RUSH_API rush_tensor *rush_linalg_cholesky_with(rush_tensor *input, bool upper);
// cholesky(input, upper=False)
RUSH_API rush_tensor *rush_cholesky(rush_tensor *input);
RUSH_API rush_tensor *rush_cholesky_with(rush_tensor *input, bool upper);
// cholesky_solve(input, input2, upper=False)
RUSH_API rush_tensor *rush_cholesky_solve(rush_tensor *input, rush_tensor *input2);
RUSH_API rush_tensor *rush_cholesky_solve_with(rush_tensor *input, rush_tensor *input2, bool upper);
// cholesky_inverse(input, upper=False)
RUSH_API rush_tensor *rush_cholesky_inverse(rush_tensor *input);
RUSH_API rush_tensor *rush_cholesky_inverse_with(rush_tensor *input, bool upper);

// ---- Linalg: vectors and powers

// linalg_cross(input, other, dim=-1)
RUSH_API rush_tensor *rush_linalg_cross(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_linalg_cross_with(rush_tensor *input, rush_tensor *other, int64_t dim);
// linalg_vecdot(x, y, dim=-1)
RUSH_API rush_tensor *rush_linalg_vecdot(rush_tensor *x, rush_tensor *y);
RUSH_API rush_tensor *rush_linalg_vecdot_with(rush_tensor *x, rush_tensor *y, int64_t dim);
// linalg_vander(x, N=None)
RUSH_API rush_tensor *rush_linalg_vander(rush_tensor *x);
RUSH_API rush_tensor *rush_linalg_vander_with(rush_tensor *x, int64_t N);
// vander(x, N=None, increasing=False)
RUSH_API rush_tensor *rush_vander(rush_tensor *x);
RUSH_API rush_tensor *rush_vander_with(rush_tensor *x, int64_t N, bool increasing);
// linalg_diagonal(A, offset=0, dim1=-2, dim2=-1)
RUSH_API rush_tensor *rush_linalg_diagonal(rush_tensor *A);
RUSH_API rush_tensor *rush_linalg_diagonal_with(rush_tensor *A, int64_t offset, int64_t dim1, int64_t dim2);
// linalg_multi_dot(tensors)
RUSH_API rush_tensor *rush_linalg_multi_dot(rush_list tensors);
// linalg_matrix_power(input, n)
RUSH_API rush_tensor *rush_linalg_matrix_power(rush_tensor *input, int64_t n);
// matrix_power(input, n)
RUSH_API rush_tensor *rush_matrix_power(rush_tensor *input, int64_t n);

// ---- Loss: cross entropy

// cross_entropy(input, target, weight=None, ignore_index=-100, reduction='mean', label_smoothing=0.0)
RUSH_API rush_tensor *rush_cross_entropy(rush_tensor *input, rush_tensor *target);
RUSH_API rush_tensor *rush_cross_entropy_with(rush_tensor *input, rush_tensor *target, rush_tensor *weight, int64_t ignore_index, const char *reduction, double label_smoothing);
// nll_loss(input, target, weight=None, ignore_index=-100, reduction='mean')
RUSH_API rush_tensor *rush_nll_loss(rush_tensor *input, rush_tensor *target);
RUSH_API rush_tensor *rush_nll_loss_with(rush_tensor *input, rush_tensor *target, rush_tensor *weight, int64_t ignore_index, const char *reduction);

// ---- Loss: ctc

// ctc_loss(log_probs, targets, input_lengths, target_lengths, blank=0, reduction='mean', zero_infinity=False)
RUSH_API rush_tensor *rush_ctc_loss(rush_tensor *log_probs, rush_tensor *targets, rush_tensor *input_lengths, rush_tensor *target_lengths);
RUSH_API rush_tensor *rush_ctc_loss_with(rush_tensor *log_probs, rush_tensor *targets, rush_tensor *input_lengths, rush_tensor *target_lengths, int64_t blank, const char *reduction, bool zero_infinity);

// ---- Loss: elementwise

// mse_loss(input, target, reduction='mean')
RUSH_API rush_tensor *rush_mse_loss(rush_tensor *input, rush_tensor *target);
RUSH_API rush_tensor *rush_mse_loss_with(rush_tensor *input, rush_tensor *target, const char *reduction);
// l1_loss(input, target, reduction='mean')
RUSH_API rush_tensor *rush_l1_loss(rush_tensor *input, rush_tensor *target);
RUSH_API rush_tensor *rush_l1_loss_with(rush_tensor *input, rush_tensor *target, const char *reduction);
// huber_loss(input, target, reduction='mean', delta=1.0)
RUSH_API rush_tensor *rush_huber_loss(rush_tensor *input, rush_tensor *target);
RUSH_API rush_tensor *rush_huber_loss_with(rush_tensor *input, rush_tensor *target, const char *reduction, double delta);
// smooth_l1_loss(input, target, reduction='mean', beta=1.0)
RUSH_API rush_tensor *rush_smooth_l1_loss(rush_tensor *input, rush_tensor *target);
RUSH_API rush_tensor *rush_smooth_l1_loss_with(rush_tensor *input, rush_tensor *target, const char *reduction, double beta);
// binary_cross_entropy(input, target, weight=None, reduction='mean')
RUSH_API rush_tensor *rush_binary_cross_entropy(rush_tensor *input, rush_tensor *target);
RUSH_API rush_tensor *rush_binary_cross_entropy_with(rush_tensor *input, rush_tensor *target, rush_tensor *weight, const char *reduction);
// binary_cross_entropy_with_logits(input, target, weight=None, reduction='mean', pos_weight=None)
RUSH_API rush_tensor *rush_binary_cross_entropy_with_logits(rush_tensor *input, rush_tensor *target);
RUSH_API rush_tensor *rush_binary_cross_entropy_with_logits_with(rush_tensor *input, rush_tensor *target, rush_tensor *weight, const char *reduction, rush_tensor *pos_weight);
// kl_div(input, target, reduction='mean', log_target=False)
RUSH_API rush_tensor *rush_kl_div(rush_tensor *input, rush_tensor *target);
RUSH_API rush_tensor *rush_kl_div_with(rush_tensor *input, rush_tensor *target, const char *reduction, bool log_target);
// poisson_nll_loss(input, target, log_input=True, full=False, eps=1e-08, reduction='mean')
RUSH_API rush_tensor *rush_poisson_nll_loss(rush_tensor *input, rush_tensor *target);
RUSH_API rush_tensor *rush_poisson_nll_loss_with(rush_tensor *input, rush_tensor *target, bool log_input, bool full, double eps, const char *reduction);
// gaussian_nll_loss(input, target, var, full=False, eps=1e-06, reduction='mean')
RUSH_API rush_tensor *rush_gaussian_nll_loss(rush_tensor *input, rush_tensor *target, rush_tensor *var);
RUSH_API rush_tensor *rush_gaussian_nll_loss_with(rush_tensor *input, rush_tensor *target, rush_tensor *var, bool full, double eps, const char *reduction);

// ---- Loss: margin

// cosine_similarity(x1, x2, dim=1, eps=1e-08)
RUSH_API rush_tensor *rush_cosine_similarity(rush_tensor *x1, rush_tensor *x2);
RUSH_API rush_tensor *rush_cosine_similarity_with(rush_tensor *x1, rush_tensor *x2, int64_t dim, double eps);
// pairwise_distance(x1, x2, p=2.0, eps=1e-06, keepdim=False)
RUSH_API rush_tensor *rush_pairwise_distance(rush_tensor *x1, rush_tensor *x2);
RUSH_API rush_tensor *rush_pairwise_distance_with(rush_tensor *x1, rush_tensor *x2, double p, double eps, bool keepdim);
// margin_ranking_loss(input1, input2, target, margin=0.0, reduction='mean')
RUSH_API rush_tensor *rush_margin_ranking_loss(rush_tensor *input1, rush_tensor *input2, rush_tensor *target);
RUSH_API rush_tensor *rush_margin_ranking_loss_with(rush_tensor *input1, rush_tensor *input2, rush_tensor *target, double margin, const char *reduction);
// hinge_embedding_loss(input, target, margin=1.0, reduction='mean')
RUSH_API rush_tensor *rush_hinge_embedding_loss(rush_tensor *input, rush_tensor *target);
RUSH_API rush_tensor *rush_hinge_embedding_loss_with(rush_tensor *input, rush_tensor *target, double margin, const char *reduction);
// cosine_embedding_loss(input1, input2, target, margin=0.0, reduction='mean')
RUSH_API rush_tensor *rush_cosine_embedding_loss(rush_tensor *input1, rush_tensor *input2, rush_tensor *target);
RUSH_API rush_tensor *rush_cosine_embedding_loss_with(rush_tensor *input1, rush_tensor *input2, rush_tensor *target, double margin, const char *reduction);
// triplet_margin_loss(anchor, positive, negative, margin=1.0, p=2.0, eps=1e-06, swap=False, reduction='mean')
RUSH_API rush_tensor *rush_triplet_margin_loss(rush_tensor *anchor, rush_tensor *positive, rush_tensor *negative);
RUSH_API rush_tensor *rush_triplet_margin_loss_with(rush_tensor *anchor, rush_tensor *positive, rush_tensor *negative, double margin, double p, double eps, bool swap, const char *reduction);
// soft_margin_loss(input, target, reduction='mean')
RUSH_API rush_tensor *rush_soft_margin_loss(rush_tensor *input, rush_tensor *target);
RUSH_API rush_tensor *rush_soft_margin_loss_with(rush_tensor *input, rush_tensor *target, const char *reduction);
// multilabel_soft_margin_loss(input, target, weight=None, reduction='mean')
RUSH_API rush_tensor *rush_multilabel_soft_margin_loss(rush_tensor *input, rush_tensor *target);
RUSH_API rush_tensor *rush_multilabel_soft_margin_loss_with(rush_tensor *input, rush_tensor *target, rush_tensor *weight, const char *reduction);
// multi_margin_loss(input, target, p=1.0, margin=1.0, weight=None, reduction='mean')
RUSH_API rush_tensor *rush_multi_margin_loss(rush_tensor *input, rush_tensor *target);
RUSH_API rush_tensor *rush_multi_margin_loss_with(rush_tensor *input, rush_tensor *target, double p, double margin, rush_tensor *weight, const char *reduction);
// multilabel_margin_loss(input, target, reduction='mean')
RUSH_API rush_tensor *rush_multilabel_margin_loss(rush_tensor *input, rush_tensor *target);
RUSH_API rush_tensor *rush_multilabel_margin_loss_with(rush_tensor *input, rush_tensor *target, const char *reduction);

// ---- Nn: attention

// scaled_dot_product_attention(query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, scale=None, enable_gqa=False)
RUSH_API rush_tensor *rush_scaled_dot_product_attention(rush_tensor *query, rush_tensor *key, rush_tensor *value);
RUSH_API rush_tensor *rush_scaled_dot_product_attention_with(rush_tensor *query, rush_tensor *key, rush_tensor *value, rush_tensor *attn_mask, double dropout_p, bool is_causal, double scale, bool enable_gqa);

// ---- Nn: batch norm

// batch_norm(input, weight, bias, running_mean, running_var, training, momentum, eps, cudnn_enabled=False)
RUSH_API rush_tensor *rush_batch_norm(rush_tensor *input, rush_tensor *weight, rush_tensor *bias, rush_tensor *running_mean, rush_tensor *running_var, bool training, double momentum, double eps);
RUSH_API rush_tensor *rush_batch_norm_with(rush_tensor *input, rush_tensor *weight, rush_tensor *bias, rush_tensor *running_mean, rush_tensor *running_var, bool training, double momentum, double eps, bool cudnn_enabled);
// native_batch_norm(input, weight, bias, running_mean, running_var, training, momentum, eps) -> output, mean, rstd
RUSH_API rush_list rush_native_batch_norm(rush_tensor *input, rush_tensor *weight, rush_tensor *bias, rush_tensor *running_mean, rush_tensor *running_var, bool training, double momentum, double eps);
// instance_norm(input, weight, bias, running_mean, running_var, use_input_stats, momentum, eps, cudnn_enabled=False)
RUSH_API rush_tensor *rush_instance_norm(rush_tensor *input, rush_tensor *weight, rush_tensor *bias, rush_tensor *running_mean, rush_tensor *running_var, bool use_input_stats, double momentum, double eps);
RUSH_API rush_tensor *rush_instance_norm_with(rush_tensor *input, rush_tensor *weight, rush_tensor *bias, rush_tensor *running_mean, rush_tensor *running_var, bool use_input_stats, double momentum, double eps, bool cudnn_enabled);
// group_norm(input, num_groups, weight=None, bias=None, eps=1e-05, cudnn_enabled=True)
RUSH_API rush_tensor *rush_group_norm(rush_tensor *input, int64_t num_groups, rush_tensor *weight, rush_tensor *bias);
RUSH_API rush_tensor *rush_group_norm_with(rush_tensor *input, int64_t num_groups, rush_tensor *weight, rush_tensor *bias, double eps, bool cudnn_enabled);
// native_group_norm(input, weight, bias, N, C, HxW, group, eps) -> output, mean, rstd
RUSH_API rush_list rush_native_group_norm(rush_tensor *input, rush_tensor *weight, rush_tensor *bias, int64_t N, int64_t C, int64_t HxW, int64_t group, double eps);

// ---- Nn: convolution

// conv1d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1)
RUSH_API rush_tensor *rush_conv1d(rush_tensor *input, rush_tensor *weight, rush_tensor *bias);
RUSH_API rush_tensor *rush_conv1d_with(rush_tensor *input, rush_tensor *weight, rush_tensor *bias, rush_ints stride, rush_ints padding, rush_ints dilation, int64_t groups);
// conv1d(input, weight, bias=None, stride=1, padding='valid', dilation=1, groups=1)
RUSH_API rush_tensor *rush_conv1d_named(rush_tensor *input, rush_tensor *weight, rush_tensor *bias, rush_ints stride, const char *padding);
RUSH_API rush_tensor *rush_conv1d_named_with(rush_tensor *input, rush_tensor *weight, rush_tensor *bias, rush_ints stride, const char *padding, rush_ints dilation, int64_t groups);
// conv_transpose1d(input, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1)
RUSH_API rush_tensor *rush_conv_transpose1d(rush_tensor *input, rush_tensor *weight, rush_tensor *bias);
RUSH_API rush_tensor *rush_conv_transpose1d_with(rush_tensor *input, rush_tensor *weight, rush_tensor *bias, rush_ints stride, rush_ints padding, rush_ints output_padding, int64_t groups, rush_ints dilation);
// conv2d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1)
RUSH_API rush_tensor *rush_conv2d(rush_tensor *input, rush_tensor *weight, rush_tensor *bias);
RUSH_API rush_tensor *rush_conv2d_with(rush_tensor *input, rush_tensor *weight, rush_tensor *bias, rush_ints stride, rush_ints padding, rush_ints dilation, int64_t groups);
// conv2d(input, weight, bias=None, stride=1, padding='valid', dilation=1, groups=1)
RUSH_API rush_tensor *rush_conv2d_named(rush_tensor *input, rush_tensor *weight, rush_tensor *bias, rush_ints stride, const char *padding);
RUSH_API rush_tensor *rush_conv2d_named_with(rush_tensor *input, rush_tensor *weight, rush_tensor *bias, rush_ints stride, const char *padding, rush_ints dilation, int64_t groups);
// conv_transpose2d(input, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1)
RUSH_API rush_tensor *rush_conv_transpose2d(rush_tensor *input, rush_tensor *weight, rush_tensor *bias);
RUSH_API rush_tensor *rush_conv_transpose2d_with(rush_tensor *input, rush_tensor *weight, rush_tensor *bias, rush_ints stride, rush_ints padding, rush_ints output_padding, int64_t groups, rush_ints dilation);
// conv3d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1)
RUSH_API rush_tensor *rush_conv3d(rush_tensor *input, rush_tensor *weight, rush_tensor *bias);
RUSH_API rush_tensor *rush_conv3d_with(rush_tensor *input, rush_tensor *weight, rush_tensor *bias, rush_ints stride, rush_ints padding, rush_ints dilation, int64_t groups);
// conv3d(input, weight, bias=None, stride=1, padding='valid', dilation=1, groups=1)
RUSH_API rush_tensor *rush_conv3d_named(rush_tensor *input, rush_tensor *weight, rush_tensor *bias, rush_ints stride, const char *padding);
RUSH_API rush_tensor *rush_conv3d_named_with(rush_tensor *input, rush_tensor *weight, rush_tensor *bias, rush_ints stride, const char *padding, rush_ints dilation, int64_t groups);
// conv_transpose3d(input, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1)
RUSH_API rush_tensor *rush_conv_transpose3d(rush_tensor *input, rush_tensor *weight, rush_tensor *bias);
RUSH_API rush_tensor *rush_conv_transpose3d_with(rush_tensor *input, rush_tensor *weight, rush_tensor *bias, rush_ints stride, rush_ints padding, rush_ints output_padding, int64_t groups, rush_ints dilation);
// convolution(input, weight, bias, stride, padding, dilation, transposed, output_padding, groups)
RUSH_API rush_tensor *rush_convolution(rush_tensor *input, rush_tensor *weight, rush_tensor *bias, rush_ints stride, rush_ints padding, rush_ints dilation, bool transposed, rush_ints output_padding, int64_t groups);

// ---- Nn: deformable

// deform_conv2d(input, weight, offset, mask, bias, stride_h, stride_w, pad_h, pad_w, dilation_h, dilation_w, groups, offset_groups, use_mask)
RUSH_API rush_tensor *rush_deform_conv2d(rush_tensor *input, rush_tensor *weight, rush_tensor *offset, rush_tensor *mask, rush_tensor *bias, int64_t stride_h, int64_t stride_w, int64_t pad_h, int64_t pad_w, int64_t dilation_h, int64_t dilation_w, int64_t groups, int64_t offset_groups, bool use_mask);

// ---- Nn: embedding bag

// embedding_bag(input, weight, offsets=None, mode='mean', per_sample_weights=None, include_last_offset=False, padding_idx=None, scale_grad_by_freq=False)
RUSH_API rush_tensor *rush_embedding_bag(rush_tensor *input, rush_tensor *weight, rush_tensor *offsets, const char *mode);
RUSH_API rush_tensor *rush_embedding_bag_with(rush_tensor *input, rush_tensor *weight, rush_tensor *offsets, const char *mode, rush_tensor *per_sample_weights, bool include_last_offset, int64_t padding_idx, bool scale_grad_by_freq);

// ---- Nn: fractional pooling

// fractional_max_pool(input, random_samples, kernel_size, output_size) -> output, indices
RUSH_API rush_list rush_fractional_max_pool(rush_tensor *input, rush_tensor *random_samples, rush_ints kernel_size, rush_ints output_size);

// ---- Nn: grid sample

// grid_sampler(input, grid, interpolation_mode, padding_mode, align_corners)
RUSH_API rush_tensor *rush_grid_sampler(rush_tensor *input, rush_tensor *grid, int64_t interpolation_mode, int64_t padding_mode, bool align_corners);
// grid_sampler_2d(input, grid, interpolation_mode, padding_mode, align_corners)
RUSH_API rush_tensor *rush_grid_sampler_2d(rush_tensor *input, rush_tensor *grid, int64_t interpolation_mode, int64_t padding_mode, bool align_corners);
// grid_sampler_3d(input, grid, interpolation_mode, padding_mode, align_corners)
RUSH_API rush_tensor *rush_grid_sampler_3d(rush_tensor *input, rush_tensor *grid, int64_t interpolation_mode, int64_t padding_mode, bool align_corners);
// affine_grid_generator(theta, size, align_corners)
RUSH_API rush_tensor *rush_affine_grid_generator(rush_tensor *theta, rush_ints size, bool align_corners);

// ---- Nn: image layout

// im2col(input, kernel_size, dilation=1, padding=0, stride=1)
RUSH_API rush_tensor *rush_im2col(rush_tensor *input, rush_ints kernel_size);
RUSH_API rush_tensor *rush_im2col_with(rush_tensor *input, rush_ints kernel_size, rush_ints dilation, rush_ints padding, rush_ints stride);
// col2im(input, output_size, kernel_size, dilation=1, padding=0, stride=1)
RUSH_API rush_tensor *rush_col2im(rush_tensor *input, rush_ints output_size, rush_ints kernel_size);
RUSH_API rush_tensor *rush_col2im_with(rush_tensor *input, rush_ints output_size, rush_ints kernel_size, rush_ints dilation, rush_ints padding, rush_ints stride);
// pixel_shuffle(input, upscale_factor)
RUSH_API rush_tensor *rush_pixel_shuffle(rush_tensor *input, int64_t upscale_factor);
// pixel_unshuffle(input, downscale_factor)
RUSH_API rush_tensor *rush_pixel_unshuffle(rush_tensor *input, int64_t downscale_factor);
// channel_shuffle(input, groups)
RUSH_API rush_tensor *rush_channel_shuffle(rush_tensor *input, int64_t groups);

// ---- Nn: layer norm

// layer_norm(input, normalized_shape, weight=None, bias=None, eps=1e-05)
RUSH_API rush_tensor *rush_layer_norm(rush_tensor *input, rush_ints normalized_shape, rush_tensor *weight, rush_tensor *bias);
RUSH_API rush_tensor *rush_layer_norm_with(rush_tensor *input, rush_ints normalized_shape, rush_tensor *weight, rush_tensor *bias, double eps);
// rms_norm(input, normalized_shape, weight=None, eps=None)
RUSH_API rush_tensor *rush_rms_norm(rush_tensor *input, rush_ints normalized_shape, rush_tensor *weight);
RUSH_API rush_tensor *rush_rms_norm_with(rush_tensor *input, rush_ints normalized_shape, rush_tensor *weight, double eps);
// native_layer_norm(input, normalized_shape, weight, bias, eps) -> output, mean, rstd
RUSH_API rush_list rush_native_layer_norm(rush_tensor *input, rush_ints normalized_shape, rush_tensor *weight, rush_tensor *bias, double eps);
// local_response_norm(input, size, alpha=0.0001, beta=0.75, k=1.0)
RUSH_API rush_tensor *rush_local_response_norm(rush_tensor *input, int64_t size);
RUSH_API rush_tensor *rush_local_response_norm_with(rush_tensor *input, int64_t size, double alpha, double beta, double k);
// norm_except_dim(v, pow=2, dim=0)
RUSH_API rush_tensor *rush_norm_except_dim(rush_tensor *v);
RUSH_API rush_tensor *rush_norm_except_dim_with(rush_tensor *v, int64_t pow, int64_t dim);

// ---- Nn: pooling

// max_pool1d(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False)
RUSH_API rush_tensor *rush_max_pool1d(rush_tensor *input, rush_ints kernel_size);
RUSH_API rush_tensor *rush_max_pool1d_with(rush_tensor *input, rush_ints kernel_size, rush_ints stride, rush_ints padding, rush_ints dilation, bool ceil_mode);
// max_pool1d_with_indices(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False) -> values, indices
RUSH_API rush_list rush_max_pool1d_with_indices(rush_tensor *input, rush_ints kernel_size);
RUSH_API rush_list rush_max_pool1d_with_indices_with(rush_tensor *input, rush_ints kernel_size, rush_ints stride, rush_ints padding, rush_ints dilation, bool ceil_mode);
// adaptive_max_pool1d(input, output_size) -> values, indices
RUSH_API rush_list rush_adaptive_max_pool1d(rush_tensor *input, rush_ints output_size);
// max_pool2d(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False)
RUSH_API rush_tensor *rush_max_pool2d(rush_tensor *input, rush_ints kernel_size);
RUSH_API rush_tensor *rush_max_pool2d_with(rush_tensor *input, rush_ints kernel_size, rush_ints stride, rush_ints padding, rush_ints dilation, bool ceil_mode);
// max_pool2d_with_indices(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False) -> values, indices
RUSH_API rush_list rush_max_pool2d_with_indices(rush_tensor *input, rush_ints kernel_size);
RUSH_API rush_list rush_max_pool2d_with_indices_with(rush_tensor *input, rush_ints kernel_size, rush_ints stride, rush_ints padding, rush_ints dilation, bool ceil_mode);
// adaptive_max_pool2d(input, output_size) -> values, indices
RUSH_API rush_list rush_adaptive_max_pool2d(rush_tensor *input, rush_ints output_size);
// max_pool3d(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False)
RUSH_API rush_tensor *rush_max_pool3d(rush_tensor *input, rush_ints kernel_size);
RUSH_API rush_tensor *rush_max_pool3d_with(rush_tensor *input, rush_ints kernel_size, rush_ints stride, rush_ints padding, rush_ints dilation, bool ceil_mode);
// max_pool3d_with_indices(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False) -> values, indices
RUSH_API rush_list rush_max_pool3d_with_indices(rush_tensor *input, rush_ints kernel_size);
RUSH_API rush_list rush_max_pool3d_with_indices_with(rush_tensor *input, rush_ints kernel_size, rush_ints stride, rush_ints padding, rush_ints dilation, bool ceil_mode);
// adaptive_max_pool3d(input, output_size) -> values, indices
RUSH_API rush_list rush_adaptive_max_pool3d(rush_tensor *input, rush_ints output_size);
// max_unpool(input, indices, output_size)
RUSH_API rush_tensor *rush_max_unpool(rush_tensor *input, rush_tensor *indices, rush_ints output_size);
// avg_pool1d(input, kernel_size, stride=None, padding=0, ceil_mode=False, count_include_pad=True)
RUSH_API rush_tensor *rush_avg_pool1d(rush_tensor *input, rush_ints kernel_size);
RUSH_API rush_tensor *rush_avg_pool1d_with(rush_tensor *input, rush_ints kernel_size, rush_ints stride, rush_ints padding, bool ceil_mode, bool count_include_pad);
// avg_pool2d(input, kernel_size, stride=None, padding=0, ceil_mode=False, count_include_pad=True, divisor_override=None)
RUSH_API rush_tensor *rush_avg_pool2d(rush_tensor *input, rush_ints kernel_size);
RUSH_API rush_tensor *rush_avg_pool2d_with(rush_tensor *input, rush_ints kernel_size, rush_ints stride, rush_ints padding, bool ceil_mode, bool count_include_pad, int64_t divisor_override);
// avg_pool3d(input, kernel_size, stride=None, padding=0, ceil_mode=False, count_include_pad=True, divisor_override=None)
RUSH_API rush_tensor *rush_avg_pool3d(rush_tensor *input, rush_ints kernel_size);
RUSH_API rush_tensor *rush_avg_pool3d_with(rush_tensor *input, rush_ints kernel_size, rush_ints stride, rush_ints padding, bool ceil_mode, bool count_include_pad, int64_t divisor_override);
// adaptive_avg_pool1d(input, output_size)
RUSH_API rush_tensor *rush_adaptive_avg_pool1d(rush_tensor *input, rush_ints output_size);
// adaptive_avg_pool2d(input, output_size)
RUSH_API rush_tensor *rush_adaptive_avg_pool2d(rush_tensor *input, rush_ints output_size);
// adaptive_avg_pool3d(input, output_size)
RUSH_API rush_tensor *rush_adaptive_avg_pool3d(rush_tensor *input, rush_ints output_size);

// ---- Nn: regions

// roi_align(input, rois, spatial_scale, pooled_height, pooled_width, sampling_ratio, aligned)
RUSH_API rush_tensor *rush_roi_align(rush_tensor *input, rush_tensor *rois, double spatial_scale, int64_t pooled_height, int64_t pooled_width, int64_t sampling_ratio, bool aligned);
// roi_pool(input, rois, spatial_scale, pooled_height, pooled_width) -> output, argmax
RUSH_API rush_list rush_roi_pool(rush_tensor *input, rush_tensor *rois, double spatial_scale, int64_t pooled_height, int64_t pooled_width);
// nms(dets, scores, iou_threshold)
RUSH_API rush_tensor *rush_nms(rush_tensor *dets, rush_tensor *scores, double iou_threshold);

// ---- Nn: resample

// interpolate(input, size=None, mode='nearest', align_corners=False, antialias=False, recompute_scale_factor=False, width_scale=None, height_scale=None, depth_scale=None)
RUSH_API rush_tensor *rush_interpolate(rush_tensor *input, rush_ints size, const char *mode);
RUSH_API rush_tensor *rush_interpolate_with(rush_tensor *input, rush_ints size, const char *mode, bool align_corners, bool antialias, bool recompute_scale_factor, double width_scale, double height_scale, double depth_scale);

// ---- Nn: rnn

// recurrent_layer(input, h, c, weight_ih, weight_hh, bias_ih, bias_hh, weight_hr, mode, reverse=False, batch_sizes=None) -> output, h, c
RUSH_API rush_list rush_recurrent_layer(rush_tensor *input, rush_tensor *h, rush_tensor *c, rush_tensor *weight_ih, rush_tensor *weight_hh, rush_tensor *bias_ih, rush_tensor *bias_hh, rush_tensor *weight_hr, const char *mode);
RUSH_API rush_list rush_recurrent_layer_with(rush_tensor *input, rush_tensor *h, rush_tensor *c, rush_tensor *weight_ih, rush_tensor *weight_hh, rush_tensor *bias_ih, rush_tensor *bias_hh, rush_tensor *weight_hr, const char *mode, bool reverse, rush_ints batch_sizes);
// quantized_recurrent_layer(input, h, c, weight_ih, weight_hh, bias_ih, bias_hh, weight_hr, input_size, hidden_size, mode, reverse=False, batch_sizes=None) -> output, h, c
RUSH_API rush_list rush_quantized_recurrent_layer(rush_tensor *input, rush_tensor *h, rush_tensor *c, rush_tensor *weight_ih, rush_tensor *weight_hh, rush_tensor *bias_ih, rush_tensor *bias_hh, rush_tensor *weight_hr, int64_t input_size, int64_t hidden_size, const char *mode);
RUSH_API rush_list rush_quantized_recurrent_layer_with(rush_tensor *input, rush_tensor *h, rush_tensor *c, rush_tensor *weight_ih, rush_tensor *weight_hh, rush_tensor *bias_ih, rush_tensor *bias_hh, rush_tensor *weight_hr, int64_t input_size, int64_t hidden_size, const char *mode, bool reverse, rush_ints batch_sizes);

// ---- Nn: small layers

// feature_dropout(input, p, train)
RUSH_API rush_tensor *rush_feature_dropout(rush_tensor *input, double p, bool train);
RUSH_API rush_tensor *rush_feature_dropout_(rush_tensor *input, double p, bool train);
// alpha_dropout(input, p, train)
RUSH_API rush_tensor *rush_alpha_dropout(rush_tensor *input, double p, bool train);
RUSH_API rush_tensor *rush_alpha_dropout_(rush_tensor *input, double p, bool train);
// feature_alpha_dropout(input, p, train)
RUSH_API rush_tensor *rush_feature_alpha_dropout(rush_tensor *input, double p, bool train);
RUSH_API rush_tensor *rush_feature_alpha_dropout_(rush_tensor *input, double p, bool train);
// bilinear(input1, input2, weight, bias=None)
RUSH_API rush_tensor *rush_bilinear(rush_tensor *input1, rush_tensor *input2, rush_tensor *weight, rush_tensor *bias);
// embedding_renorm_(input, indices, max_norm, norm_type)
RUSH_API rush_tensor *rush_embedding_renorm_(rush_tensor *input, rush_tensor *indices, double max_norm, double norm_type);
// conv_tbc(input, weight, bias, pad=0)
RUSH_API rush_tensor *rush_conv_tbc(rush_tensor *input, rush_tensor *weight, rush_tensor *bias);
RUSH_API rush_tensor *rush_conv_tbc_with(rush_tensor *input, rush_tensor *weight, rush_tensor *bias, int64_t pad);

// ---- Nn: softmax

// softmax(input, dim, dtype=None)
RUSH_API rush_tensor *rush_softmax(rush_tensor *input, int64_t dim);
RUSH_API rush_tensor *rush_softmax_with(rush_tensor *input, int64_t dim, rush_dtype dtype);
// log_softmax(input, dim, dtype=None)
RUSH_API rush_tensor *rush_log_softmax(rush_tensor *input, int64_t dim);
RUSH_API rush_tensor *rush_log_softmax_with(rush_tensor *input, int64_t dim, rush_dtype dtype);

// ---- Pointwise: activations

// gelu(input, approximate='none')
RUSH_API rush_tensor *rush_gelu(rush_tensor *input);
RUSH_API rush_tensor *rush_gelu_with(rush_tensor *input, const char *approximate);
// leaky_relu(input, negative_slope=0.01)
RUSH_API rush_tensor *rush_leaky_relu(rush_tensor *input);
RUSH_API rush_tensor *rush_leaky_relu_with(rush_tensor *input, double negative_slope);
RUSH_API rush_tensor *rush_leaky_relu_(rush_tensor *input);
RUSH_API rush_tensor *rush_leaky_relu_with_(rush_tensor *input, double negative_slope);
// elu(input, alpha=1.0)
RUSH_API rush_tensor *rush_elu(rush_tensor *input);
RUSH_API rush_tensor *rush_elu_with(rush_tensor *input, double alpha);
RUSH_API rush_tensor *rush_elu_(rush_tensor *input);
RUSH_API rush_tensor *rush_elu_with_(rush_tensor *input, double alpha);
// selu(input)
RUSH_API rush_tensor *rush_selu(rush_tensor *input);
RUSH_API rush_tensor *rush_selu_(rush_tensor *input);
// hardtanh(input, min_val=-1.0, max_val=1.0)
RUSH_API rush_tensor *rush_hardtanh(rush_tensor *input);
RUSH_API rush_tensor *rush_hardtanh_with(rush_tensor *input, double min_val, double max_val);
RUSH_API rush_tensor *rush_hardtanh_(rush_tensor *input);
RUSH_API rush_tensor *rush_hardtanh_with_(rush_tensor *input, double min_val, double max_val);
// softplus(input, beta=1.0, threshold=20.0)
RUSH_API rush_tensor *rush_softplus(rush_tensor *input);
RUSH_API rush_tensor *rush_softplus_with(rush_tensor *input, double beta, double threshold);
// glu(input, dim=-1)
RUSH_API rush_tensor *rush_glu(rush_tensor *input);
RUSH_API rush_tensor *rush_glu_with(rush_tensor *input, int64_t dim);
// celu(input, alpha=1.0)
RUSH_API rush_tensor *rush_celu(rush_tensor *input);
RUSH_API rush_tensor *rush_celu_with(rush_tensor *input, double alpha);
RUSH_API rush_tensor *rush_celu_(rush_tensor *input);
RUSH_API rush_tensor *rush_celu_with_(rush_tensor *input, double alpha);
// prelu(input, weight)
RUSH_API rush_tensor *rush_prelu(rush_tensor *input, rush_tensor *weight);
// rrelu(input, lower=0.125, upper=0.3333333333333333, training=False, generator=None)
RUSH_API rush_tensor *rush_rrelu(rush_tensor *input);
RUSH_API rush_tensor *rush_rrelu_with(rush_tensor *input, double lower, double upper, bool training, rush_generator *generator);
RUSH_API rush_tensor *rush_rrelu_(rush_tensor *input);
RUSH_API rush_tensor *rush_rrelu_with_(rush_tensor *input, double lower, double upper, bool training, rush_generator *generator);
// threshold(input, threshold, value)
RUSH_API rush_tensor *rush_threshold(rush_tensor *input, rush_tensor *threshold, rush_tensor *value);
RUSH_API rush_tensor *rush_threshold_(rush_tensor *input, rush_tensor *threshold, rush_tensor *value);
// hardshrink(input, lambd=0.5)
RUSH_API rush_tensor *rush_hardshrink(rush_tensor *input);
RUSH_API rush_tensor *rush_hardshrink_with(rush_tensor *input, double lambd);
// softshrink(input, lambd=0.5)
RUSH_API rush_tensor *rush_softshrink(rush_tensor *input);
RUSH_API rush_tensor *rush_softshrink_with(rush_tensor *input, double lambd);
// softsign(input)
RUSH_API rush_tensor *rush_softsign(rush_tensor *input);
// tanhshrink(input)
RUSH_API rush_tensor *rush_tanhshrink(rush_tensor *input);

// ---- Pointwise: arithmetic

// add(input, other, alpha=None)
RUSH_API rush_tensor *rush_add(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_add_with(rush_tensor *input, rush_tensor *other, rush_tensor *alpha);
RUSH_API rush_tensor *rush_add_(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_add_with_(rush_tensor *input, rush_tensor *other, rush_tensor *alpha);
// sub(input, other, alpha=None)
RUSH_API rush_tensor *rush_sub(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_sub_with(rush_tensor *input, rush_tensor *other, rush_tensor *alpha);
RUSH_API rush_tensor *rush_sub_(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_sub_with_(rush_tensor *input, rush_tensor *other, rush_tensor *alpha);
// addcmul(input, tensor1, tensor2, value=None)
RUSH_API rush_tensor *rush_addcmul(rush_tensor *input, rush_tensor *tensor1, rush_tensor *tensor2);
RUSH_API rush_tensor *rush_addcmul_with(rush_tensor *input, rush_tensor *tensor1, rush_tensor *tensor2, rush_tensor *value);
RUSH_API rush_tensor *rush_addcmul_(rush_tensor *input, rush_tensor *tensor1, rush_tensor *tensor2);
RUSH_API rush_tensor *rush_addcmul_with_(rush_tensor *input, rush_tensor *tensor1, rush_tensor *tensor2, rush_tensor *value);
// addcdiv(input, tensor1, tensor2, value=None)
RUSH_API rush_tensor *rush_addcdiv(rush_tensor *input, rush_tensor *tensor1, rush_tensor *tensor2);
RUSH_API rush_tensor *rush_addcdiv_with(rush_tensor *input, rush_tensor *tensor1, rush_tensor *tensor2, rush_tensor *value);
RUSH_API rush_tensor *rush_addcdiv_(rush_tensor *input, rush_tensor *tensor1, rush_tensor *tensor2);
RUSH_API rush_tensor *rush_addcdiv_with_(rush_tensor *input, rush_tensor *tensor1, rush_tensor *tensor2, rush_tensor *value);
// addcmul(input, value, tensor1, tensor2)
RUSH_API rush_tensor *rush_addcmul_value_first(rush_tensor *input, rush_tensor *value, rush_tensor *tensor1, rush_tensor *tensor2);
RUSH_API rush_tensor *rush_addcmul_value_first_(rush_tensor *input, rush_tensor *value, rush_tensor *tensor1, rush_tensor *tensor2);
// addcdiv(input, value, tensor1, tensor2)
RUSH_API rush_tensor *rush_addcdiv_value_first(rush_tensor *input, rush_tensor *value, rush_tensor *tensor1, rush_tensor *tensor2);
RUSH_API rush_tensor *rush_addcdiv_value_first_(rush_tensor *input, rush_tensor *value, rush_tensor *tensor1, rush_tensor *tensor2);
// lerp(input, end, weight)
RUSH_API rush_tensor *rush_lerp(rush_tensor *input, rush_tensor *end, rush_tensor *weight);
RUSH_API rush_tensor *rush_lerp_(rush_tensor *input, rush_tensor *end, rush_tensor *weight);
// div(input, other, rounding_mode=None)
RUSH_API rush_tensor *rush_div(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_div_with(rush_tensor *input, rush_tensor *other, const char *rounding_mode);
RUSH_API rush_tensor *rush_div_(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_div_with_(rush_tensor *input, rush_tensor *other, const char *rounding_mode);
// pow(input, exponent)
RUSH_API rush_tensor *rush_pow(rush_tensor *input, rush_tensor *exponent);
RUSH_API rush_tensor *rush_pow_(rush_tensor *input, rush_tensor *exponent);
// square(input)
RUSH_API rush_tensor *rush_square(rush_tensor *input);
RUSH_API rush_tensor *rush_square_(rush_tensor *input);
// round(input, decimals=0)
RUSH_API rush_tensor *rush_round(rush_tensor *input);
RUSH_API rush_tensor *rush_round_with(rush_tensor *input, int64_t decimals);
RUSH_API rush_tensor *rush_round_(rush_tensor *input);
RUSH_API rush_tensor *rush_round_with_(rush_tensor *input, int64_t decimals);
// frac(input)
RUSH_API rush_tensor *rush_frac(rush_tensor *input);
RUSH_API rush_tensor *rush_frac_(rush_tensor *input);
// logit(input, eps=None)
RUSH_API rush_tensor *rush_logit(rush_tensor *input);
RUSH_API rush_tensor *rush_logit_with(rush_tensor *input, double eps);
RUSH_API rush_tensor *rush_logit_(rush_tensor *input);
RUSH_API rush_tensor *rush_logit_with_(rush_tensor *input, double eps);
// clamp(input, min=None, max=None)
RUSH_API rush_tensor *rush_clamp(rush_tensor *input, rush_tensor *min, rush_tensor *max);
RUSH_API rush_tensor *rush_clamp_(rush_tensor *input, rush_tensor *min, rush_tensor *max);
// where(condition, input, other)
RUSH_API rush_tensor *rush_where(rush_tensor *condition, rush_tensor *input, rush_tensor *other);
// where(input, condition, other)
RUSH_API rush_tensor *rush_where_self(rush_tensor *input, rush_tensor *condition, rush_tensor *other);
// where(condition) -> a list
RUSH_API rush_list rush_nonzero_tuple(rush_tensor *condition);
// masked_fill(input, mask, value)
RUSH_API rush_tensor *rush_masked_fill(rush_tensor *input, rush_tensor *mask, rush_tensor *value);
RUSH_API rush_tensor *rush_masked_fill_(rush_tensor *input, rush_tensor *mask, rush_tensor *value);
// nan_to_num(input, nan=None, posinf=None, neginf=None)
RUSH_API rush_tensor *rush_nan_to_num(rush_tensor *input);
RUSH_API rush_tensor *rush_nan_to_num_with(rush_tensor *input, rush_tensor *nan, double posinf, double neginf);
RUSH_API rush_tensor *rush_nan_to_num_(rush_tensor *input);
RUSH_API rush_tensor *rush_nan_to_num_with_(rush_tensor *input, rush_tensor *nan, double posinf, double neginf);

// ---- Pointwise: composed math

// positive(input)
RUSH_API rush_tensor *rush_positive(rush_tensor *input);
// signbit(input)
RUSH_API rush_tensor *rush_signbit(rush_tensor *input);
// isposinf(input)
RUSH_API rush_tensor *rush_isposinf(rush_tensor *input);
// isneginf(input)
RUSH_API rush_tensor *rush_isneginf(rush_tensor *input);
// heaviside(input, values)
RUSH_API rush_tensor *rush_heaviside(rush_tensor *input, rush_tensor *values);
RUSH_API rush_tensor *rush_heaviside_(rush_tensor *input, rush_tensor *values);
// rsub(input, other, alpha=None)
RUSH_API rush_tensor *rush_rsub(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_rsub_with(rush_tensor *input, rush_tensor *other, rush_tensor *alpha);
// float_power(input, exponent)
RUSH_API rush_tensor *rush_float_power(rush_tensor *input, rush_tensor *exponent);
RUSH_API rush_tensor *rush_float_power_(rush_tensor *input, rush_tensor *exponent);
// lcm(input, other)
RUSH_API rush_tensor *rush_lcm(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_lcm_(rush_tensor *input, rush_tensor *other);
// ldexp(input, other)
RUSH_API rush_tensor *rush_ldexp(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_ldexp_(rush_tensor *input, rush_tensor *other);
// frexp(input) -> mantissa, exponent
RUSH_API rush_list rush_frexp(rush_tensor *input);
// deg2rad(input)
RUSH_API rush_tensor *rush_deg2rad(rush_tensor *input);
RUSH_API rush_tensor *rush_deg2rad_(rush_tensor *input);
// rad2deg(input)
RUSH_API rush_tensor *rush_rad2deg(rush_tensor *input);
RUSH_API rush_tensor *rush_rad2deg_(rush_tensor *input);
// sinc(input)
RUSH_API rush_tensor *rush_sinc(rush_tensor *input);
RUSH_API rush_tensor *rush_sinc_(rush_tensor *input);
// logaddexp2(input, other)
RUSH_API rush_tensor *rush_logaddexp2(rush_tensor *input, rush_tensor *other);
// xlog1py(input, other)
RUSH_API rush_tensor *rush_xlog1py(rush_tensor *input, rush_tensor *other);
// entr(input)
RUSH_API rush_tensor *rush_entr(rush_tensor *input);
// ndtr(input)
RUSH_API rush_tensor *rush_ndtr(rush_tensor *input);
// polygamma(n, input)
RUSH_API rush_tensor *rush_polygamma(int64_t n, rush_tensor *input);
// polygamma(input, n)
RUSH_API rush_tensor *rush_polygamma_of(rush_tensor *input, int64_t n);
RUSH_API rush_tensor *rush_polygamma_of_(rush_tensor *input, int64_t n);
// mvlgamma(input, p)
RUSH_API rush_tensor *rush_mvlgamma(rush_tensor *input, int64_t p);
RUSH_API rush_tensor *rush_mvlgamma_(rush_tensor *input, int64_t p);

// ---- Pointwise: logic

// logical_not(input)
RUSH_API rush_tensor *rush_logical_not(rush_tensor *input);
RUSH_API rush_tensor *rush_logical_not_(rush_tensor *input);
// logical_and(input, other)
RUSH_API rush_tensor *rush_logical_and(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_logical_and_(rush_tensor *input, rush_tensor *other);
// logical_or(input, other)
RUSH_API rush_tensor *rush_logical_or(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_logical_or_(rush_tensor *input, rush_tensor *other);
// logical_xor(input, other)
RUSH_API rush_tensor *rush_logical_xor(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_logical_xor_(rush_tensor *input, rush_tensor *other);
// bitwise_not(input)
RUSH_API rush_tensor *rush_bitwise_not(rush_tensor *input);
RUSH_API rush_tensor *rush_bitwise_not_(rush_tensor *input);
// isnan(input)
RUSH_API rush_tensor *rush_isnan(rush_tensor *input);
// isinf(input)
RUSH_API rush_tensor *rush_isinf(rush_tensor *input);
// isfinite(input)
RUSH_API rush_tensor *rush_isfinite(rush_tensor *input);
// isclose(input, other, rtol=1e-05, atol=1e-08, equal_nan=False)
RUSH_API rush_tensor *rush_isclose(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_isclose_with(rush_tensor *input, rush_tensor *other, double rtol, double atol, bool equal_nan);
// allclose(input, other, rtol=1e-05, atol=1e-08, equal_nan=False)
RUSH_API rush_tensor *rush_allclose(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_allclose_with(rush_tensor *input, rush_tensor *other, double rtol, double atol, bool equal_nan);
// equal(input, other)
RUSH_API rush_tensor *rush_equal(rush_tensor *input, rush_tensor *other);
// all(input, dim=None, keepdim=False)
RUSH_API rush_tensor *rush_all(rush_tensor *input);
RUSH_API rush_tensor *rush_all_with(rush_tensor *input, rush_ints dim, bool keepdim);
// any(input, dim=None, keepdim=False)
RUSH_API rush_tensor *rush_any(rush_tensor *input);
RUSH_API rush_tensor *rush_any_with(rush_tensor *input, rush_ints dim, bool keepdim);
// count_nonzero(input, dim=None)
RUSH_API rush_tensor *rush_count_nonzero(rush_tensor *input);
RUSH_API rush_tensor *rush_count_nonzero_with(rush_tensor *input, rush_ints dim);

// ---- Pointwise: special functions

// zeta(input, other)
RUSH_API rush_tensor *rush_zeta(rush_tensor *input, rush_tensor *other);
// igamma(input, other)
RUSH_API rush_tensor *rush_igamma(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_igamma_(rush_tensor *input, rush_tensor *other);
// igammac(input, other)
RUSH_API rush_tensor *rush_igammac(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_igammac_(rush_tensor *input, rush_tensor *other);
// erfcx(input)
RUSH_API rush_tensor *rush_erfcx(rush_tensor *input);
// log_ndtr(input)
RUSH_API rush_tensor *rush_log_ndtr(rush_tensor *input);
// ndtri(input)
RUSH_API rush_tensor *rush_ndtri(rush_tensor *input);
// i0(input)
RUSH_API rush_tensor *rush_i0(rush_tensor *input);
RUSH_API rush_tensor *rush_i0_(rush_tensor *input);
// i1(input)
RUSH_API rush_tensor *rush_i1(rush_tensor *input);
// i0e(input)
RUSH_API rush_tensor *rush_i0e(rush_tensor *input);
// i1e(input)
RUSH_API rush_tensor *rush_i1e(rush_tensor *input);
// modified_bessel_k0(input)
RUSH_API rush_tensor *rush_modified_bessel_k0(rush_tensor *input);
// modified_bessel_k1(input)
RUSH_API rush_tensor *rush_modified_bessel_k1(rush_tensor *input);
// scaled_modified_bessel_k0(input)
RUSH_API rush_tensor *rush_scaled_modified_bessel_k0(rush_tensor *input);
// scaled_modified_bessel_k1(input)
RUSH_API rush_tensor *rush_scaled_modified_bessel_k1(rush_tensor *input);
// bessel_j0(input)
RUSH_API rush_tensor *rush_bessel_j0(rush_tensor *input);
// bessel_j1(input)
RUSH_API rush_tensor *rush_bessel_j1(rush_tensor *input);
// bessel_y0(input)
RUSH_API rush_tensor *rush_bessel_y0(rush_tensor *input);
// bessel_y1(input)
RUSH_API rush_tensor *rush_bessel_y1(rush_tensor *input);
// spherical_bessel_j0(input)
RUSH_API rush_tensor *rush_spherical_bessel_j0(rush_tensor *input);
// airy_ai(input)
RUSH_API rush_tensor *rush_airy_ai(rush_tensor *input);
// chebyshev_polynomial_t(x, n)
RUSH_API rush_tensor *rush_chebyshev_polynomial_t(rush_tensor *x, rush_tensor *n);
// chebyshev_polynomial_u(x, n)
RUSH_API rush_tensor *rush_chebyshev_polynomial_u(rush_tensor *x, rush_tensor *n);
// chebyshev_polynomial_v(x, n)
RUSH_API rush_tensor *rush_chebyshev_polynomial_v(rush_tensor *x, rush_tensor *n);
// chebyshev_polynomial_w(x, n)
RUSH_API rush_tensor *rush_chebyshev_polynomial_w(rush_tensor *x, rush_tensor *n);
// shifted_chebyshev_polynomial_t(x, n)
RUSH_API rush_tensor *rush_shifted_chebyshev_polynomial_t(rush_tensor *x, rush_tensor *n);
// shifted_chebyshev_polynomial_u(x, n)
RUSH_API rush_tensor *rush_shifted_chebyshev_polynomial_u(rush_tensor *x, rush_tensor *n);
// shifted_chebyshev_polynomial_v(x, n)
RUSH_API rush_tensor *rush_shifted_chebyshev_polynomial_v(rush_tensor *x, rush_tensor *n);
// shifted_chebyshev_polynomial_w(x, n)
RUSH_API rush_tensor *rush_shifted_chebyshev_polynomial_w(rush_tensor *x, rush_tensor *n);
// hermite_polynomial_h(x, n)
RUSH_API rush_tensor *rush_hermite_polynomial_h(rush_tensor *x, rush_tensor *n);
// hermite_polynomial_he(x, n)
RUSH_API rush_tensor *rush_hermite_polynomial_he(rush_tensor *x, rush_tensor *n);
// laguerre_polynomial_l(x, n)
RUSH_API rush_tensor *rush_laguerre_polynomial_l(rush_tensor *x, rush_tensor *n);
// legendre_polynomial_p(x, n)
RUSH_API rush_tensor *rush_legendre_polynomial_p(rush_tensor *x, rush_tensor *n);
// nextafter(input, other)
RUSH_API rush_tensor *rush_nextafter(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_nextafter_(rush_tensor *input, rush_tensor *other);
// gcd(input, other)
RUSH_API rush_tensor *rush_gcd(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_gcd_(rush_tensor *input, rush_tensor *other);

// ---- Quantized: linear

// quantized_linear(input, weight, bias, format, out_features, in_features)
RUSH_API rush_tensor *rush_quantized_linear(rush_tensor *input, rush_tensor *weight, rush_tensor *bias, const char *format, int64_t out_features, int64_t in_features);

// ---- Quantized: weights

// quantize_weight(weight, format, scale=None)
RUSH_API rush_tensor *rush_quantize_weight(rush_tensor *weight, const char *format);
RUSH_API rush_tensor *rush_quantize_weight_with(rush_tensor *weight, const char *format, rush_tensor *scale);
// unpack_weight(weight, format, out_features, in_features) -> levels, scales
RUSH_API rush_list rush_unpack_weight(rush_tensor *weight, const char *format, int64_t out_features, int64_t in_features);
// quantized_embedding(input, weight, format, num_embeddings, embedding_dim, dtype=None)
RUSH_API rush_tensor *rush_quantized_embedding(rush_tensor *input, rush_tensor *weight, const char *format, int64_t num_embeddings, int64_t embedding_dim);
RUSH_API rush_tensor *rush_quantized_embedding_with(rush_tensor *input, rush_tensor *weight, const char *format, int64_t num_embeddings, int64_t embedding_dim, rush_dtype dtype);

// ---- Random: distributions

// _standard_gamma(input, generator=None)
RUSH_API rush_tensor *rush_standard_gamma(rush_tensor *input);
RUSH_API rush_tensor *rush_standard_gamma_with(rush_tensor *input, rush_generator *generator);
// _sample_dirichlet(input, generator=None)
RUSH_API rush_tensor *rush_sample_dirichlet(rush_tensor *input);
RUSH_API rush_tensor *rush_sample_dirichlet_with(rush_tensor *input, rush_generator *generator);
// poisson(input, generator=None)
RUSH_API rush_tensor *rush_poisson(rush_tensor *input);
RUSH_API rush_tensor *rush_poisson_with(rush_tensor *input, rush_generator *generator);
// binomial(count, prob, generator=None)
RUSH_API rush_tensor *rush_binomial(rush_tensor *count, rush_tensor *prob);
RUSH_API rush_tensor *rush_binomial_with(rush_tensor *count, rush_tensor *prob, rush_generator *generator);
// cauchy_(input, median=0.0, sigma=1.0, generator=None)
RUSH_API rush_tensor *rush_cauchy_(rush_tensor *input);
RUSH_API rush_tensor *rush_cauchy_with_(rush_tensor *input, double median, double sigma, rush_generator *generator);
// log_normal_(input, mean=1.0, std=2.0, generator=None)
RUSH_API rush_tensor *rush_log_normal_(rush_tensor *input);
RUSH_API rush_tensor *rush_log_normal_with_(rush_tensor *input, double mean, double std, rush_generator *generator);
// geometric_(input, p, generator=None)
RUSH_API rush_tensor *rush_geometric_(rush_tensor *input, double p);
RUSH_API rush_tensor *rush_geometric_with_(rush_tensor *input, double p, rush_generator *generator);

// ---- Random: factories and dropout

// rand(size, generator=None, dtype=None)
RUSH_API rush_tensor *rush_rand(rush_ints size);
RUSH_API rush_tensor *rush_rand_with(rush_ints size, rush_generator *generator, rush_dtype dtype);
// rand_like(input, generator=None, dtype=None, memory_format=preserve_format)
RUSH_API rush_tensor *rush_rand_like(rush_tensor *input);
RUSH_API rush_tensor *rush_rand_like_with(rush_tensor *input, rush_generator *generator, rush_dtype dtype, rush_memory_format memory_format);
// randn(size, generator=None, dtype=None)
RUSH_API rush_tensor *rush_randn(rush_ints size);
RUSH_API rush_tensor *rush_randn_with(rush_ints size, rush_generator *generator, rush_dtype dtype);
// randn_like(input, generator=None, dtype=None, memory_format=preserve_format)
RUSH_API rush_tensor *rush_randn_like(rush_tensor *input);
RUSH_API rush_tensor *rush_randn_like_with(rush_tensor *input, rush_generator *generator, rush_dtype dtype, rush_memory_format memory_format);
// randint(high, size, generator=None, dtype=None)
RUSH_API rush_tensor *rush_randint(int64_t high, rush_ints size);
RUSH_API rush_tensor *rush_randint_with(int64_t high, rush_ints size, rush_generator *generator, rush_dtype dtype);
// randint(low, high, size, generator=None, dtype=None)
RUSH_API rush_tensor *rush_randint_between(int64_t low, int64_t high, rush_ints size);
RUSH_API rush_tensor *rush_randint_between_with(int64_t low, int64_t high, rush_ints size, rush_generator *generator, rush_dtype dtype);
// randint_like(input, high, generator=None, dtype=None, memory_format=preserve_format)
RUSH_API rush_tensor *rush_randint_like(rush_tensor *input, int64_t high);
RUSH_API rush_tensor *rush_randint_like_with(rush_tensor *input, int64_t high, rush_generator *generator, rush_dtype dtype, rush_memory_format memory_format);
// randint_like(input, low, high, generator=None, dtype=None, memory_format=preserve_format)
RUSH_API rush_tensor *rush_randint_like_between(rush_tensor *input, int64_t low, int64_t high);
RUSH_API rush_tensor *rush_randint_like_between_with(rush_tensor *input, int64_t low, int64_t high, rush_generator *generator, rush_dtype dtype, rush_memory_format memory_format);
// normal(mean, std, size, generator=None, dtype=None)
RUSH_API rush_tensor *rush_normal_of_size(double mean, double std, rush_ints size);
RUSH_API rush_tensor *rush_normal_of_size_with(double mean, double std, rush_ints size, rush_generator *generator, rush_dtype dtype);
// normal(mean, std, generator=None)
RUSH_API rush_tensor *rush_normal(rush_tensor *mean, rush_tensor *std);
RUSH_API rush_tensor *rush_normal_with(rush_tensor *mean, rush_tensor *std, rush_generator *generator);
// bernoulli(input, p=None, generator=None)
RUSH_API rush_tensor *rush_bernoulli(rush_tensor *input);
RUSH_API rush_tensor *rush_bernoulli_with(rush_tensor *input, rush_tensor *p, rush_generator *generator);
RUSH_API rush_tensor *rush_bernoulli_(rush_tensor *input);
RUSH_API rush_tensor *rush_bernoulli_with_(rush_tensor *input, rush_tensor *p, rush_generator *generator);
// dropout(input, p, train)
RUSH_API rush_tensor *rush_dropout(rush_tensor *input, double p, bool train);
RUSH_API rush_tensor *rush_dropout_(rush_tensor *input, double p, bool train);

// ---- Random: initialisers

// trunc_normal_(input, mean, std, a, b, generator=None)
RUSH_API rush_tensor *rush_trunc_normal_(rush_tensor *input, double mean, double std, double a, double b);
RUSH_API rush_tensor *rush_trunc_normal_with_(rush_tensor *input, double mean, double std, double a, double b, rush_generator *generator);
// orthogonal_(input, gain=1.0, generator=None)
RUSH_API rush_tensor *rush_orthogonal_(rush_tensor *input);
RUSH_API rush_tensor *rush_orthogonal_with_(rush_tensor *input, double gain, rush_generator *generator);

// ---- Random: primitives

// uniform_(input, from=0.0, to=1.0, generator=None)
RUSH_API rush_tensor *rush_uniform_(rush_tensor *input);
RUSH_API rush_tensor *rush_uniform_with_(rush_tensor *input, double from, double to, rush_generator *generator);
// normal_(input, mean=0.0, std=1.0, generator=None)
RUSH_API rush_tensor *rush_gaussian_(rush_tensor *input);
RUSH_API rush_tensor *rush_gaussian_with_(rush_tensor *input, double mean, double std, rush_generator *generator);
// exponential_(input, lambd=1.0, generator=None)
RUSH_API rush_tensor *rush_exponential_(rush_tensor *input);
RUSH_API rush_tensor *rush_exponential_with_(rush_tensor *input, double lambd, rush_generator *generator);
// random_(input, from, to, generator=None)
RUSH_API rush_tensor *rush_integers_(rush_tensor *input, int64_t from, int64_t to);
RUSH_API rush_tensor *rush_integers_with_(rush_tensor *input, int64_t from, int64_t to, rush_generator *generator);
// random_(input, to=None, generator=None)
RUSH_API rush_tensor *rush_integers_below_(rush_tensor *input);
RUSH_API rush_tensor *rush_integers_below_with_(rush_tensor *input, int64_t to, rush_generator *generator);
// randperm(n, generator=None, dtype=None)
RUSH_API rush_tensor *rush_randperm(int64_t n);
RUSH_API rush_tensor *rush_randperm_with(int64_t n, rush_generator *generator, rush_dtype dtype);
// multinomial(input, num_samples, replacement=False, generator=None)
RUSH_API rush_tensor *rush_multinomial(rush_tensor *input, int64_t num_samples);
RUSH_API rush_tensor *rush_multinomial_with(rush_tensor *input, int64_t num_samples, bool replacement, rush_generator *generator);

// ---- Reduction: counting

// searchsorted(sorted_sequence, input, out_int32=False, right=False, side=None, sorter=None)
RUSH_API rush_tensor *rush_searchsorted(rush_tensor *sorted_sequence, rush_tensor *input);
RUSH_API rush_tensor *rush_searchsorted_with(rush_tensor *sorted_sequence, rush_tensor *input, bool out_int32, bool right, const char *side, rush_tensor *sorter);
// bucketize(input, boundaries, out_int32=False, right=False)
RUSH_API rush_tensor *rush_bucketize(rush_tensor *input, rush_tensor *boundaries);
RUSH_API rush_tensor *rush_bucketize_with(rush_tensor *input, rush_tensor *boundaries, bool out_int32, bool right);
// isin(elements, test_elements, assume_unique=False, invert=False)
RUSH_API rush_tensor *rush_isin(rush_tensor *elements, rush_tensor *test_elements);
RUSH_API rush_tensor *rush_isin_with(rush_tensor *elements, rush_tensor *test_elements, bool assume_unique, bool invert);
// distinct(input, sorts, return_inverse, return_counts, dim) -> values, inverse, counts
RUSH_API rush_list rush_distinct(rush_tensor *input, bool sorts, bool return_inverse, bool return_counts, int64_t dim);
// bincount(input, weights=None, minlength=0)
RUSH_API rush_tensor *rush_bincount(rush_tensor *input);
RUSH_API rush_tensor *rush_bincount_with(rush_tensor *input, rush_tensor *weights, int64_t minlength);
// histc(input, bins=100, min=0.0, max=0.0)
RUSH_API rush_tensor *rush_histc(rush_tensor *input);
RUSH_API rush_tensor *rush_histc_with(rush_tensor *input, int64_t bins, double min, double max);
// even_edges(input, bins, low=None, high=None)
RUSH_API rush_tensor *rush_even_edges(rush_tensor *input, int64_t bins);
RUSH_API rush_tensor *rush_even_edges_with(rush_tensor *input, int64_t bins, double low, double high);
// count_in_cells(points, weight, edges, density)
RUSH_API rush_tensor *rush_count_in_cells(rush_tensor *points, rush_tensor *weight, rush_list edges, bool density);

// ---- Reduction: hash

// hash_tensor(input, dim=None, keepdim=False, mode=0)
RUSH_API rush_tensor *rush_hash_tensor(rush_tensor *input);
RUSH_API rush_tensor *rush_hash_tensor_with(rush_tensor *input, rush_ints dim, bool keepdim, int64_t mode);

// ---- Reduction: quantiles

// quantile(input, q, dim=None, keepdim=False, interpolation='linear')
RUSH_API rush_tensor *rush_quantile(rush_tensor *input, rush_tensor *q);
RUSH_API rush_tensor *rush_quantile_with(rush_tensor *input, rush_tensor *q, int64_t dim, bool keepdim, const char *interpolation);
// nanquantile(input, q, dim=None, keepdim=False, interpolation='linear')
RUSH_API rush_tensor *rush_nanquantile(rush_tensor *input, rush_tensor *q);
RUSH_API rush_tensor *rush_nanquantile_with(rush_tensor *input, rush_tensor *q, int64_t dim, bool keepdim, const char *interpolation);

// ---- Reduction: scans

// cumsum(input, dim, dtype=None)
RUSH_API rush_tensor *rush_cumsum(rush_tensor *input, int64_t dim);
RUSH_API rush_tensor *rush_cumsum_with(rush_tensor *input, int64_t dim, rush_dtype dtype);
RUSH_API rush_tensor *rush_cumsum_(rush_tensor *input, int64_t dim);
RUSH_API rush_tensor *rush_cumsum_with_(rush_tensor *input, int64_t dim, rush_dtype dtype);
// cumprod(input, dim, dtype=None)
RUSH_API rush_tensor *rush_cumprod(rush_tensor *input, int64_t dim);
RUSH_API rush_tensor *rush_cumprod_with(rush_tensor *input, int64_t dim, rush_dtype dtype);
RUSH_API rush_tensor *rush_cumprod_(rush_tensor *input, int64_t dim);
RUSH_API rush_tensor *rush_cumprod_with_(rush_tensor *input, int64_t dim, rush_dtype dtype);
// logcumsumexp(input, dim)
RUSH_API rush_tensor *rush_logcumsumexp(rush_tensor *input, int64_t dim);
// cummax(input, dim) -> values, indices
RUSH_API rush_list rush_cummax(rush_tensor *input, int64_t dim);
// cummin(input, dim) -> values, indices
RUSH_API rush_list rush_cummin(rush_tensor *input, int64_t dim);
// diff(input, n=1, dim=-1, prepend=None, append=None)
RUSH_API rush_tensor *rush_diff(rush_tensor *input);
RUSH_API rush_tensor *rush_diff_with(rush_tensor *input, int64_t n, int64_t dim, rush_tensor *prepend, rush_tensor *append);

// ---- Reduction: segments

// segment_reduce(data, reduce, lengths=None, indices=None, offsets=None, axis=0, unsafe=False, initial=None)
RUSH_API rush_tensor *rush_segment_reduce(rush_tensor *data, const char *reduce);
RUSH_API rush_tensor *rush_segment_reduce_with(rush_tensor *data, const char *reduce, rush_tensor *lengths, rush_tensor *indices, rush_tensor *offsets, int64_t axis, bool unsafe, rush_tensor *initial);

// ---- Reduction: sorting

// argmax(input, dim=None, keepdim=False)
RUSH_API rush_tensor *rush_argmax(rush_tensor *input);
RUSH_API rush_tensor *rush_argmax_with(rush_tensor *input, int64_t dim, bool keepdim);
// argmin(input, dim=None, keepdim=False)
RUSH_API rush_tensor *rush_argmin(rush_tensor *input);
RUSH_API rush_tensor *rush_argmin_with(rush_tensor *input, int64_t dim, bool keepdim);
// max(input)
RUSH_API rush_tensor *rush_max(rush_tensor *input);
// max(input, other)
RUSH_API rush_tensor *rush_max_other(rush_tensor *input, rush_tensor *other);
// max(input, dim, keepdim=False) -> values, indices
RUSH_API rush_list rush_max_dim(rush_tensor *input, int64_t dim);
RUSH_API rush_list rush_max_dim_with(rush_tensor *input, int64_t dim, bool keepdim);
// min(input)
RUSH_API rush_tensor *rush_min(rush_tensor *input);
// min(input, other)
RUSH_API rush_tensor *rush_min_other(rush_tensor *input, rush_tensor *other);
// min(input, dim, keepdim=False) -> values, indices
RUSH_API rush_list rush_min_dim(rush_tensor *input, int64_t dim);
RUSH_API rush_list rush_min_dim_with(rush_tensor *input, int64_t dim, bool keepdim);
// aminmax(input, dim=None, keepdim=False) -> min, max
RUSH_API rush_list rush_aminmax(rush_tensor *input);
RUSH_API rush_list rush_aminmax_with(rush_tensor *input, int64_t dim, bool keepdim);
// argsort(input, dim=-1, descending=False, stable=False)
RUSH_API rush_tensor *rush_argsort(rush_tensor *input);
RUSH_API rush_tensor *rush_argsort_with(rush_tensor *input, int64_t dim, bool descending, bool stable);
// sort(input, dim=-1, descending=False, stable=False) -> values, indices
RUSH_API rush_list rush_sort(rush_tensor *input);
RUSH_API rush_list rush_sort_with(rush_tensor *input, int64_t dim, bool descending, bool stable);
// msort(input)
RUSH_API rush_tensor *rush_msort(rush_tensor *input);
// topk(input, k, dim=-1, largest=True, sorted=True) -> values, indices
RUSH_API rush_list rush_topk(rush_tensor *input, int64_t k);
RUSH_API rush_list rush_topk_with(rush_tensor *input, int64_t k, int64_t dim, bool largest, bool sorted);
// kthvalue(input, k, dim=-1, keepdim=False) -> values, indices
RUSH_API rush_list rush_kthvalue(rush_tensor *input, int64_t k);
RUSH_API rush_list rush_kthvalue_with(rush_tensor *input, int64_t k, int64_t dim, bool keepdim);
// median(input)
RUSH_API rush_tensor *rush_median(rush_tensor *input);
// median(input, dim, keepdim=False) -> values, indices
RUSH_API rush_list rush_median_dim(rush_tensor *input, int64_t dim);
RUSH_API rush_list rush_median_dim_with(rush_tensor *input, int64_t dim, bool keepdim);
// nanmedian(input)
RUSH_API rush_tensor *rush_nanmedian(rush_tensor *input);
// nanmedian(input, dim, keepdim=False) -> values, indices
RUSH_API rush_list rush_nanmedian_dim(rush_tensor *input, int64_t dim);
RUSH_API rush_list rush_nanmedian_dim_with(rush_tensor *input, int64_t dim, bool keepdim);
// mode(input, dim=-1, keepdim=False) -> values, indices
RUSH_API rush_list rush_mode(rush_tensor *input);
RUSH_API rush_list rush_mode_with(rush_tensor *input, int64_t dim, bool keepdim);

// ---- Reduction: statistics

// var(input, dim=None, unbiased=True, keepdim=False, correction=None)
RUSH_API rush_tensor *rush_var(rush_tensor *input);
RUSH_API rush_tensor *rush_var_with(rush_tensor *input, rush_ints dim, bool unbiased, bool keepdim, double correction);
// var(input, unbiased)
RUSH_API rush_tensor *rush_var_unbiased(rush_tensor *input, bool unbiased);
// std(input, dim=None, unbiased=True, keepdim=False, correction=None)
RUSH_API rush_tensor *rush_std(rush_tensor *input);
RUSH_API rush_tensor *rush_std_with(rush_tensor *input, rush_ints dim, bool unbiased, bool keepdim, double correction);
// std(input, unbiased)
RUSH_API rush_tensor *rush_std_unbiased(rush_tensor *input, bool unbiased);
// var_mean(input, dim=None, unbiased=True, keepdim=False, correction=None) -> var, mean
RUSH_API rush_list rush_var_mean(rush_tensor *input);
RUSH_API rush_list rush_var_mean_with(rush_tensor *input, rush_ints dim, bool unbiased, bool keepdim, double correction);
// var_mean(input, unbiased) -> var, mean
RUSH_API rush_list rush_var_mean_unbiased(rush_tensor *input, bool unbiased);
// std_mean(input, dim=None, unbiased=True, keepdim=False, correction=None) -> std, mean
RUSH_API rush_list rush_std_mean(rush_tensor *input);
RUSH_API rush_list rush_std_mean_with(rush_tensor *input, rush_ints dim, bool unbiased, bool keepdim, double correction);
// std_mean(input, unbiased) -> std, mean
RUSH_API rush_list rush_std_mean_unbiased(rush_tensor *input, bool unbiased);
// nansum(input, dim=None, keepdim=False, dtype=None)
RUSH_API rush_tensor *rush_nansum(rush_tensor *input);
RUSH_API rush_tensor *rush_nansum_with(rush_tensor *input, rush_ints dim, bool keepdim, rush_dtype dtype);
// nanmean(input, dim=None, keepdim=False, dtype=None)
RUSH_API rush_tensor *rush_nanmean(rush_tensor *input);
RUSH_API rush_tensor *rush_nanmean_with(rush_tensor *input, rush_ints dim, bool keepdim, rush_dtype dtype);
// cov(input, correction=1, fweights=None, aweights=None)
RUSH_API rush_tensor *rush_cov(rush_tensor *input);
RUSH_API rush_tensor *rush_cov_with(rush_tensor *input, int64_t correction, rush_tensor *fweights, rush_tensor *aweights);
// corrcoef(input)
RUSH_API rush_tensor *rush_corrcoef(rush_tensor *input);
// norm(input, p=None, dim=None, keepdim=False, dtype=None)
RUSH_API rush_tensor *rush_norm(rush_tensor *input);
RUSH_API rush_tensor *rush_norm_with(rush_tensor *input, double p, rush_ints dim, bool keepdim, rush_dtype dtype);
// norm(input, p, dim=None, keepdim=False, dtype=None)
RUSH_API rush_tensor *rush_norm_named(rush_tensor *input, const char *p);
RUSH_API rush_tensor *rush_norm_named_with(rush_tensor *input, const char *p, rush_ints dim, bool keepdim, rush_dtype dtype);
// normalize(input, p=2.0, dim=1, eps=1e-12)
RUSH_API rush_tensor *rush_normalize(rush_tensor *input);
RUSH_API rush_tensor *rush_normalize_with(rush_tensor *input, double p, rush_ints dim, double eps);
// renorm(input, p, dim, maxnorm)
RUSH_API rush_tensor *rush_renorm(rush_tensor *input, double p, int64_t dim, double maxnorm);
RUSH_API rush_tensor *rush_renorm_(rush_tensor *input, double p, int64_t dim, double maxnorm);
// dist(input, other, p=2.0)
RUSH_API rush_tensor *rush_dist(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_dist_with(rush_tensor *input, rush_tensor *other, double p);
// cdist(x1, x2, p=2.0, compute_mode='use_mm_for_euclid_dist_if_necessary')
RUSH_API rush_tensor *rush_cdist(rush_tensor *x1, rush_tensor *x2);
RUSH_API rush_tensor *rush_cdist_with(rush_tensor *x1, rush_tensor *x2, double p, const char *compute_mode);
// logsumexp(input, dim, keepdim=False)
RUSH_API rush_tensor *rush_logsumexp(rush_tensor *input, rush_ints dim);
RUSH_API rush_tensor *rush_logsumexp_with(rush_tensor *input, rush_ints dim, bool keepdim);
// trace(input)
RUSH_API rush_tensor *rush_trace(rush_tensor *input);

// ---- Reduction: sums and extremes

// sum(input, dim=None, keepdim=False, dtype=None)
RUSH_API rush_tensor *rush_sum(rush_tensor *input);
RUSH_API rush_tensor *rush_sum_with(rush_tensor *input, rush_ints dim, bool keepdim, rush_dtype dtype);
// mean(input, dim=None, keepdim=False, dtype=None)
RUSH_API rush_tensor *rush_mean(rush_tensor *input);
RUSH_API rush_tensor *rush_mean_with(rush_tensor *input, rush_ints dim, bool keepdim, rush_dtype dtype);
// sum_to_size(input, size)
RUSH_API rush_tensor *rush_sum_to_size(rush_tensor *input, rush_ints size);
// prod(input, dim=None, keepdim=False, dtype=None)
RUSH_API rush_tensor *rush_prod(rush_tensor *input);
RUSH_API rush_tensor *rush_prod_with(rush_tensor *input, rush_ints dim, bool keepdim, rush_dtype dtype);
// amax(input, dim=None, keepdim=False)
RUSH_API rush_tensor *rush_amax(rush_tensor *input);
RUSH_API rush_tensor *rush_amax_with(rush_tensor *input, rush_ints dim, bool keepdim);
// amin(input, dim=None, keepdim=False)
RUSH_API rush_tensor *rush_amin(rush_tensor *input);
RUSH_API rush_tensor *rush_amin_with(rush_tensor *input, rush_ints dim, bool keepdim);

// ---- Shape: as strided

// as_strided(input, size, stride, storage_offset=None)
RUSH_API rush_tensor *rush_as_strided(rush_tensor *input, rush_ints size, rush_ints stride);
RUSH_API rush_tensor *rush_as_strided_with(rush_tensor *input, rush_ints size, rush_ints stride, int64_t storage_offset);
// unfold(input, dimension, size, step)
RUSH_API rush_tensor *rush_unfold(rush_tensor *input, int64_t dimension, int64_t size, int64_t step);

// ---- Shape: copies

// clone(input, memory_format=preserve_format)
RUSH_API rush_tensor *rush_clone(rush_tensor *input);
RUSH_API rush_tensor *rush_clone_with(rush_tensor *input, rush_memory_format memory_format);
// to(input, dtype, copy=False, memory_format=preserve_format)
RUSH_API rush_tensor *rush_to(rush_tensor *input, rush_dtype dtype);
RUSH_API rush_tensor *rush_to_with(rush_tensor *input, rush_dtype dtype, bool copy, rush_memory_format memory_format);
// type_as(input, other)
RUSH_API rush_tensor *rush_type_as(rush_tensor *input, rush_tensor *other);
// copy_(input, other, non_blocking=False)
RUSH_API rush_tensor *rush_copy_(rush_tensor *input, rush_tensor *other);
RUSH_API rush_tensor *rush_copy_with_(rush_tensor *input, rush_tensor *other, bool non_blocking);
// fill_(input, value)
RUSH_API rush_tensor *rush_fill_(rush_tensor *input, rush_tensor *value);
// zero_(input)
RUSH_API rush_tensor *rush_zero_(rush_tensor *input);
// cat(tensors, dim=0)
RUSH_API rush_tensor *rush_cat(rush_list tensors);
RUSH_API rush_tensor *rush_cat_with(rush_list tensors, int64_t dim);
// stack(tensors, dim=0)
RUSH_API rush_tensor *rush_stack(rush_list tensors);
RUSH_API rush_tensor *rush_stack_with(rush_list tensors, int64_t dim);
// hstack(tensors)
RUSH_API rush_tensor *rush_hstack(rush_list tensors);
// vstack(tensors)
RUSH_API rush_tensor *rush_vstack(rush_list tensors);
// column_stack(tensors)
RUSH_API rush_tensor *rush_column_stack(rush_list tensors);

// ---- Shape: factories

// empty(size, dtype=None, memory_format=contiguous_format)
RUSH_API rush_tensor *rush_empty(rush_ints size);
RUSH_API rush_tensor *rush_empty_with(rush_ints size, rush_dtype dtype, rush_memory_format memory_format);
// empty_strided(size, stride, dtype=None)
RUSH_API rush_tensor *rush_empty_strided(rush_ints size, rush_ints stride);
RUSH_API rush_tensor *rush_empty_strided_with(rush_ints size, rush_ints stride, rush_dtype dtype);
// full(size, fill_value, dtype=None)
RUSH_API rush_tensor *rush_full(rush_ints size, rush_tensor *fill_value);
RUSH_API rush_tensor *rush_full_with(rush_ints size, rush_tensor *fill_value, rush_dtype dtype);
// zeros(size, dtype=None)
RUSH_API rush_tensor *rush_zeros(rush_ints size);
RUSH_API rush_tensor *rush_zeros_with(rush_ints size, rush_dtype dtype);
// ones(size, dtype=None)
RUSH_API rush_tensor *rush_ones(rush_ints size);
RUSH_API rush_tensor *rush_ones_with(rush_ints size, rush_dtype dtype);
// empty_like(input, dtype=None, memory_format=preserve_format)
RUSH_API rush_tensor *rush_empty_like(rush_tensor *input);
RUSH_API rush_tensor *rush_empty_like_with(rush_tensor *input, rush_dtype dtype, rush_memory_format memory_format);
// full_like(input, fill_value, dtype=None, memory_format=preserve_format)
RUSH_API rush_tensor *rush_full_like(rush_tensor *input, rush_tensor *fill_value);
RUSH_API rush_tensor *rush_full_like_with(rush_tensor *input, rush_tensor *fill_value, rush_dtype dtype, rush_memory_format memory_format);
// zeros_like(input, dtype=None, memory_format=preserve_format)
RUSH_API rush_tensor *rush_zeros_like(rush_tensor *input);
RUSH_API rush_tensor *rush_zeros_like_with(rush_tensor *input, rush_dtype dtype, rush_memory_format memory_format);
// ones_like(input, dtype=None, memory_format=preserve_format)
RUSH_API rush_tensor *rush_ones_like(rush_tensor *input);
RUSH_API rush_tensor *rush_ones_like_with(rush_tensor *input, rush_dtype dtype, rush_memory_format memory_format);
// new_empty(input, size, dtype=None)
RUSH_API rush_tensor *rush_new_empty(rush_tensor *input, rush_ints size);
RUSH_API rush_tensor *rush_new_empty_with(rush_tensor *input, rush_ints size, rush_dtype dtype);
// new_full(input, size, fill_value, dtype=None)
RUSH_API rush_tensor *rush_new_full(rush_tensor *input, rush_ints size, rush_tensor *fill_value);
RUSH_API rush_tensor *rush_new_full_with(rush_tensor *input, rush_ints size, rush_tensor *fill_value, rush_dtype dtype);
// new_zeros(input, size, dtype=None)
RUSH_API rush_tensor *rush_new_zeros(rush_tensor *input, rush_ints size);
RUSH_API rush_tensor *rush_new_zeros_with(rush_tensor *input, rush_ints size, rush_dtype dtype);
// new_ones(input, size, dtype=None)
RUSH_API rush_tensor *rush_new_ones(rush_tensor *input, rush_ints size);
RUSH_API rush_tensor *rush_new_ones_with(rush_tensor *input, rush_ints size, rush_dtype dtype);
// arange(end, step=None, dtype=None)
RUSH_API rush_tensor *rush_arange(rush_tensor *end);
RUSH_API rush_tensor *rush_arange_with(rush_tensor *end, rush_tensor *step, rush_dtype dtype);
// arange(start, end, step=None, dtype=None)
RUSH_API rush_tensor *rush_arange_between(rush_tensor *start, rush_tensor *end);
RUSH_API rush_tensor *rush_arange_between_with(rush_tensor *start, rush_tensor *end, rush_tensor *step, rush_dtype dtype);
// linspace(start, end, steps, dtype=None)
RUSH_API rush_tensor *rush_linspace(double start, double end, int64_t steps);
RUSH_API rush_tensor *rush_linspace_with(double start, double end, int64_t steps, rush_dtype dtype);
// logspace(start, end, steps, base=10.0, dtype=None)
RUSH_API rush_tensor *rush_logspace(double start, double end, int64_t steps);
RUSH_API rush_tensor *rush_logspace_with(double start, double end, int64_t steps, double base, rush_dtype dtype);
// linspace(start, end, steps, dtype=None)
RUSH_API rush_tensor *rush_linspace_between(rush_tensor *start, rush_tensor *end, int64_t steps);
RUSH_API rush_tensor *rush_linspace_between_with(rush_tensor *start, rush_tensor *end, int64_t steps, rush_dtype dtype);
// logspace(start, end, steps, base=10.0, dtype=None)
RUSH_API rush_tensor *rush_logspace_between(rush_tensor *start, rush_tensor *end, int64_t steps);
RUSH_API rush_tensor *rush_logspace_between_with(rush_tensor *start, rush_tensor *end, int64_t steps, double base, rush_dtype dtype);
// eye(n, m=None, dtype=None)
RUSH_API rush_tensor *rush_eye(int64_t n);
RUSH_API rush_tensor *rush_eye_with(int64_t n, int64_t m, rush_dtype dtype);

// ---- Shape: flip

// flip(input, dims)
RUSH_API rush_tensor *rush_flip(rush_tensor *input, rush_ints dims);

// ---- Shape: join and split

// atleast_1d(input)
RUSH_API rush_tensor *rush_atleast_1d(rush_tensor *input);
// atleast_1d(tensors) -> a list
RUSH_API rush_list rush_atleast_1d_each(rush_list tensors);
// atleast_2d(input)
RUSH_API rush_tensor *rush_atleast_2d(rush_tensor *input);
// atleast_2d(tensors) -> a list
RUSH_API rush_list rush_atleast_2d_each(rush_list tensors);
// atleast_3d(input)
RUSH_API rush_tensor *rush_atleast_3d(rush_tensor *input);
// atleast_3d(tensors) -> a list
RUSH_API rush_list rush_atleast_3d_each(rush_list tensors);
// dstack(tensors)
RUSH_API rush_tensor *rush_dstack(rush_list tensors);
// block_diag(tensors)
RUSH_API rush_tensor *rush_block_diag(rush_list tensors);
// cartesian_prod(tensors)
RUSH_API rush_tensor *rush_cartesian_prod(rush_list tensors);
// combinations(input, r=2, with_replacement=False)
RUSH_API rush_tensor *rush_combinations(rush_tensor *input);
RUSH_API rush_tensor *rush_combinations_with(rush_tensor *input, int64_t r, bool with_replacement);
// tensor_split(input, tensor_indices_or_sections, dim=0) -> a list
RUSH_API rush_list rush_tensor_split_by(rush_tensor *input, rush_tensor *tensor_indices_or_sections);
RUSH_API rush_list rush_tensor_split_by_with(rush_tensor *input, rush_tensor *tensor_indices_or_sections, int64_t dim);
// tensor_split(input, sections, dim=0) -> a list
RUSH_API rush_list rush_tensor_split(rush_tensor *input, int64_t sections);
RUSH_API rush_list rush_tensor_split_with(rush_tensor *input, int64_t sections, int64_t dim);
// tensor_split(input, indices, dim=0) -> a list
RUSH_API rush_list rush_tensor_split_at(rush_tensor *input, rush_ints indices);
RUSH_API rush_list rush_tensor_split_at_with(rush_tensor *input, rush_ints indices, int64_t dim);
// hsplit(input, sections) -> a list
RUSH_API rush_list rush_hsplit(rush_tensor *input, int64_t sections);
// hsplit(input, indices) -> a list
RUSH_API rush_list rush_hsplit_at(rush_tensor *input, rush_ints indices);
// vsplit(input, sections) -> a list
RUSH_API rush_list rush_vsplit(rush_tensor *input, int64_t sections);
// vsplit(input, indices) -> a list
RUSH_API rush_list rush_vsplit_at(rush_tensor *input, rush_ints indices);
// dsplit(input, sections) -> a list
RUSH_API rush_list rush_dsplit(rush_tensor *input, int64_t sections);
// dsplit(input, indices) -> a list
RUSH_API rush_list rush_dsplit_at(rush_tensor *input, rush_ints indices);
// flipud(input)
RUSH_API rush_tensor *rush_flipud(rush_tensor *input);
// fliplr(input)
RUSH_API rush_tensor *rush_fliplr(rush_tensor *input);
// rot90(input, k=1, dims=None)
RUSH_API rush_tensor *rush_rot90(rush_tensor *input);
RUSH_API rush_tensor *rush_rot90_with(rush_tensor *input, int64_t k, rush_ints dims);
// diagflat(input, offset=0)
RUSH_API rush_tensor *rush_diagflat(rush_tensor *input);
RUSH_API rush_tensor *rush_diagflat_with(rush_tensor *input, int64_t offset);
// constant_pad_nd(input, pad, value=None)
RUSH_API rush_tensor *rush_constant_pad_nd(rush_tensor *input, rush_ints pad);
RUSH_API rush_tensor *rush_constant_pad_nd_with(rush_tensor *input, rush_ints pad, rush_tensor *value);

// ---- Shape: repeat and pad

// roll(input, shifts, dims=None)
RUSH_API rush_tensor *rush_roll(rush_tensor *input, rush_ints shifts);
RUSH_API rush_tensor *rush_roll_with(rush_tensor *input, rush_ints shifts, rush_ints dims);
// repeat(input, repeats)
RUSH_API rush_tensor *rush_repeat(rush_tensor *input, rush_ints repeats);
// tile(input, dims)
RUSH_API rush_tensor *rush_tile(rush_tensor *input, rush_ints dims);
// repeat_interleave(repeats, output_size=None)
RUSH_API rush_tensor *rush_repeated_indices(rush_tensor *repeats);
RUSH_API rush_tensor *rush_repeated_indices_with(rush_tensor *repeats, int64_t output_size);
// repeat_interleave(input, repeats, dim=None, output_size=None)
RUSH_API rush_tensor *rush_repeat_interleave(rush_tensor *input, rush_tensor *repeats);
RUSH_API rush_tensor *rush_repeat_interleave_with(rush_tensor *input, rush_tensor *repeats, int64_t dim, int64_t output_size);
// tril(input, diagonal=0)
RUSH_API rush_tensor *rush_tril(rush_tensor *input);
RUSH_API rush_tensor *rush_tril_with(rush_tensor *input, int64_t diagonal);
RUSH_API rush_tensor *rush_tril_(rush_tensor *input);
RUSH_API rush_tensor *rush_tril_with_(rush_tensor *input, int64_t diagonal);
// triu(input, diagonal=0)
RUSH_API rush_tensor *rush_triu(rush_tensor *input);
RUSH_API rush_tensor *rush_triu_with(rush_tensor *input, int64_t diagonal);
RUSH_API rush_tensor *rush_triu_(rush_tensor *input);
RUSH_API rush_tensor *rush_triu_with_(rush_tensor *input, int64_t diagonal);
// diag_embed(input, offset=0, dim1=-2, dim2=-1)
RUSH_API rush_tensor *rush_diag_embed(rush_tensor *input);
RUSH_API rush_tensor *rush_diag_embed_with(rush_tensor *input, int64_t offset, int64_t dim1, int64_t dim2);
// diag(input, diagonal=0)
RUSH_API rush_tensor *rush_diag(rush_tensor *input);
RUSH_API rush_tensor *rush_diag_with(rush_tensor *input, int64_t diagonal);
// pad(input, pad, mode='constant', value=None)
RUSH_API rush_tensor *rush_pad(rush_tensor *input, rush_ints pad);
RUSH_API rush_tensor *rush_pad_with(rush_tensor *input, rush_ints pad, const char *mode, rush_tensor *value);

// ---- Shape: reshape

// contiguous(input, memory_format=contiguous_format)
RUSH_API rush_tensor *rush_contiguous(rush_tensor *input);
RUSH_API rush_tensor *rush_contiguous_with(rush_tensor *input, rush_memory_format memory_format);
// reshape(input, shape)
RUSH_API rush_tensor *rush_reshape(rush_tensor *input, rush_ints shape);
// reshape_as(input, other)
RUSH_API rush_tensor *rush_reshape_as(rush_tensor *input, rush_tensor *other);
// view_as(input, other)
RUSH_API rush_tensor *rush_view_as(rush_tensor *input, rush_tensor *other);
// expand_as(input, other)
RUSH_API rush_tensor *rush_expand_as(rush_tensor *input, rush_tensor *other);
// broadcast_to(input, size)
RUSH_API rush_tensor *rush_broadcast_to(rush_tensor *input, rush_ints size);
// ravel(input)
RUSH_API rush_tensor *rush_ravel(rush_tensor *input);
// flatten(input, start_dim=0, end_dim=-1)
RUSH_API rush_tensor *rush_flatten(rush_tensor *input);
RUSH_API rush_tensor *rush_flatten_with(rush_tensor *input, int64_t start_dim, int64_t end_dim);
// unflatten(input, dim, sizes)
RUSH_API rush_tensor *rush_unflatten(rush_tensor *input, int64_t dim, rush_ints sizes);
// t(input)
RUSH_API rush_tensor *rush_t(rush_tensor *input);
RUSH_API rush_tensor *rush_t_(rush_tensor *input);
// movedim(input, source, destination)
RUSH_API rush_tensor *rush_movedim(rush_tensor *input, rush_ints source, rush_ints destination);
// narrow(input, dim, start, length)
RUSH_API rush_tensor *rush_narrow(rush_tensor *input, int64_t dim, int64_t start, int64_t length);
// narrow(input, dim, start, length)
RUSH_API rush_tensor *rush_narrow_from(rush_tensor *input, int64_t dim, rush_tensor *start, int64_t length);
// split(input, split_size, dim=0) -> a list
RUSH_API rush_list rush_split(rush_tensor *input, int64_t split_size);
RUSH_API rush_list rush_split_with(rush_tensor *input, int64_t split_size, int64_t dim);
// split(input, split_size, dim=0) -> a list
RUSH_API rush_list rush_split_sizes(rush_tensor *input, rush_ints split_size);
RUSH_API rush_list rush_split_sizes_with(rush_tensor *input, rush_ints split_size, int64_t dim);
// chunk(input, chunks, dim=0) -> a list
RUSH_API rush_list rush_chunk(rush_tensor *input, int64_t chunks);
RUSH_API rush_list rush_chunk_with(rush_tensor *input, int64_t chunks, int64_t dim);
// unsafe_split(input, split_size, dim=0) -> a list
RUSH_API rush_list rush_unsafe_split(rush_tensor *input, int64_t split_size);
RUSH_API rush_list rush_unsafe_split_with(rush_tensor *input, int64_t split_size, int64_t dim);
// unsafe_chunk(input, chunks, dim=0) -> a list
RUSH_API rush_list rush_unsafe_chunk(rush_tensor *input, int64_t chunks);
RUSH_API rush_list rush_unsafe_chunk_with(rush_tensor *input, int64_t chunks, int64_t dim);
// broadcast_tensors(tensors) -> a list
RUSH_API rush_list rush_broadcast_tensors(rush_list tensors);
// meshgrid(tensors, indexing=None) -> a list
RUSH_API rush_list rush_meshgrid(rush_list tensors);
RUSH_API rush_list rush_meshgrid_with(rush_list tensors, const char *indexing);

// ---- Shape: views

// detach(input)
RUSH_API rush_tensor *rush_detach(rush_tensor *input);
// view(input, size)
RUSH_API rush_tensor *rush_view(rush_tensor *input, rush_ints size);
// view(input, dtype)
RUSH_API rush_tensor *rush_view_dtype(rush_tensor *input, rush_dtype dtype);
// expand(input, size)
RUSH_API rush_tensor *rush_expand(rush_tensor *input, rush_ints size);
// permute(input, dims)
RUSH_API rush_tensor *rush_permute(rush_tensor *input, rush_ints dims);
// transpose(input, dim0, dim1)
RUSH_API rush_tensor *rush_transpose(rush_tensor *input, int64_t dim0, int64_t dim1);
RUSH_API rush_tensor *rush_transpose_(rush_tensor *input, int64_t dim0, int64_t dim1);
// unsqueeze(input, dim)
RUSH_API rush_tensor *rush_unsqueeze(rush_tensor *input, int64_t dim);
RUSH_API rush_tensor *rush_unsqueeze_(rush_tensor *input, int64_t dim);
// squeeze(input, dim=None)
RUSH_API rush_tensor *rush_squeeze(rush_tensor *input);
RUSH_API rush_tensor *rush_squeeze_with(rush_tensor *input, rush_ints dim);
RUSH_API rush_tensor *rush_squeeze_(rush_tensor *input);
RUSH_API rush_tensor *rush_squeeze_with_(rush_tensor *input, rush_ints dim);
// slice(input, dim, start, end, step=1)
RUSH_API rush_tensor *rush_slice(rush_tensor *input, int64_t dim, int64_t start, int64_t end);
RUSH_API rush_tensor *rush_slice_with(rush_tensor *input, int64_t dim, int64_t start, int64_t end, int64_t step);
// select(input, dim, index)
RUSH_API rush_tensor *rush_select(rush_tensor *input, int64_t dim, int64_t index);
// diagonal(input, offset=0, dim1=0, dim2=1)
RUSH_API rush_tensor *rush_diagonal(rush_tensor *input);
RUSH_API rush_tensor *rush_diagonal_with(rush_tensor *input, int64_t offset, int64_t dim1, int64_t dim2);
// unbind(input, dim=0) -> a list
RUSH_API rush_list rush_unbind(rush_tensor *input);
RUSH_API rush_list rush_unbind_with(rush_tensor *input, int64_t dim);
// split_with_sizes(input, split_sizes, dim=0) -> a list
RUSH_API rush_list rush_split_with_sizes(rush_tensor *input, rush_ints split_sizes);
RUSH_API rush_list rush_split_with_sizes_with(rush_tensor *input, rush_ints split_sizes, int64_t dim);

// ---- Signal: calculus

// trapezoid(y, x=None, dx=None, dim=-1)
RUSH_API rush_tensor *rush_trapezoid(rush_tensor *y);
RUSH_API rush_tensor *rush_trapezoid_with(rush_tensor *y, rush_tensor *x, rush_tensor *dx, int64_t dim);
// cumulative_trapezoid(y, x=None, dx=None, dim=-1)
RUSH_API rush_tensor *rush_cumulative_trapezoid(rush_tensor *y);
RUSH_API rush_tensor *rush_cumulative_trapezoid_with(rush_tensor *y, rush_tensor *x, rush_tensor *dx, int64_t dim);
// slopes_along(input, spacing, dim, edge_order)
RUSH_API rush_tensor *rush_slopes_along(rush_tensor *input, rush_tensor *spacing, int64_t dim, int64_t edge_order);

// ---- Signal: window functions

// hann_window(window_length, periodic=True, dtype=None)
RUSH_API rush_tensor *rush_hann_window(int64_t window_length);
RUSH_API rush_tensor *rush_hann_window_with(int64_t window_length, bool periodic, rush_dtype dtype);
// hamming_window(window_length, periodic=True, alpha=0.54, beta=0.46, dtype=None)
RUSH_API rush_tensor *rush_hamming_window(int64_t window_length);
RUSH_API rush_tensor *rush_hamming_window_with(int64_t window_length, bool periodic, double alpha, double beta, rush_dtype dtype);
// blackman_window(window_length, periodic=True, dtype=None)
RUSH_API rush_tensor *rush_blackman_window(int64_t window_length);
RUSH_API rush_tensor *rush_blackman_window_with(int64_t window_length, bool periodic, rush_dtype dtype);
// bartlett_window(window_length, periodic=True, dtype=None)
RUSH_API rush_tensor *rush_bartlett_window(int64_t window_length);
RUSH_API rush_tensor *rush_bartlett_window_with(int64_t window_length, bool periodic, rush_dtype dtype);
// kaiser_window(window_length, periodic=True, beta=12.0, dtype=None)
RUSH_API rush_tensor *rush_kaiser_window(int64_t window_length);
RUSH_API rush_tensor *rush_kaiser_window_with(int64_t window_length, bool periodic, double beta, rush_dtype dtype);

// ---- Sparse: copies

// to_dense(input, dtype=None, masked_grad=True)
RUSH_API rush_tensor *rush_to_dense(rush_tensor *input);
RUSH_API rush_tensor *rush_to_dense_with(rush_tensor *input, rush_dtype dtype, bool masked_grad);
// to_sparse_coo(input, dense_dim=None)
RUSH_API rush_tensor *rush_to_sparse_coo(rush_tensor *input);
RUSH_API rush_tensor *rush_to_sparse_coo_with(rush_tensor *input, int64_t dense_dim);
// to_sparse_csr(input, dense_dim=None)
RUSH_API rush_tensor *rush_to_sparse_csr(rush_tensor *input);
RUSH_API rush_tensor *rush_to_sparse_csr_with(rush_tensor *input, int64_t dense_dim);
// to_sparse_csc(input, dense_dim=None)
RUSH_API rush_tensor *rush_to_sparse_csc(rush_tensor *input);
RUSH_API rush_tensor *rush_to_sparse_csc_with(rush_tensor *input, int64_t dense_dim);
// coalesce(input)
RUSH_API rush_tensor *rush_coalesce(rush_tensor *input);
// sparse_mask(input, mask)
RUSH_API rush_tensor *rush_sparse_mask(rush_tensor *input, rush_tensor *mask);

// ---- Sparse: gradients

// sparse_embedding(input, weight, padding_idx=None)
RUSH_API rush_tensor *rush_sparse_embedding(rush_tensor *input, rush_tensor *weight);
RUSH_API rush_tensor *rush_sparse_embedding_with(rush_tensor *input, rush_tensor *weight, int64_t padding_idx);

// ---- Sparse: parts

// sparse_coo_tensor(indices, values, size=None, check_invariants=False, is_coalesced=False)
RUSH_API rush_tensor *rush_sparse_coo_tensor(rush_tensor *indices, rush_tensor *values, rush_ints size);
RUSH_API rush_tensor *rush_sparse_coo_tensor_with(rush_tensor *indices, rush_tensor *values, rush_ints size, bool check_invariants, bool is_coalesced);
// sparse_csr_tensor(crow_indices, col_indices, values, size=None, check_invariants=False)
RUSH_API rush_tensor *rush_sparse_csr_tensor(rush_tensor *crow_indices, rush_tensor *col_indices, rush_tensor *values, rush_ints size);
RUSH_API rush_tensor *rush_sparse_csr_tensor_with(rush_tensor *crow_indices, rush_tensor *col_indices, rush_tensor *values, rush_ints size, bool check_invariants);
// sparse_csc_tensor(ccol_indices, row_indices, values, size=None, check_invariants=False)
RUSH_API rush_tensor *rush_sparse_csc_tensor(rush_tensor *ccol_indices, rush_tensor *row_indices, rush_tensor *values, rush_ints size);
RUSH_API rush_tensor *rush_sparse_csc_tensor_with(rush_tensor *ccol_indices, rush_tensor *row_indices, rush_tensor *values, rush_ints size, bool check_invariants);
// _indices(input)
RUSH_API rush_tensor *rush_stored_indices(rush_tensor *input);
// indices(input)
RUSH_API rush_tensor *rush_sparse_indices(rush_tensor *input);
// crow_indices(input)
RUSH_API rush_tensor *rush_crow_indices(rush_tensor *input);
// col_indices(input)
RUSH_API rush_tensor *rush_col_indices(rush_tensor *input);
// ccol_indices(input)
RUSH_API rush_tensor *rush_ccol_indices(rush_tensor *input);
// row_indices(input)
RUSH_API rush_tensor *rush_row_indices(rush_tensor *input);
// _values(input)
RUSH_API rush_tensor *rush_stored_values(rush_tensor *input);
// values(input)
RUSH_API rush_tensor *rush_sparse_values(rush_tensor *input);
// _convert_indices_from_coo_to_csr(input, size, out_int32=False)
RUSH_API rush_tensor *rush_coo_to_csr_indices(rush_tensor *input, int64_t size);
RUSH_API rush_tensor *rush_coo_to_csr_indices_with(rush_tensor *input, int64_t size, bool out_int32);
// _convert_indices_from_csr_to_coo(crow_indices, col_indices, out_int32=False, transpose=False)
RUSH_API rush_tensor *rush_csr_to_coo_indices(rush_tensor *crow_indices, rush_tensor *col_indices);
RUSH_API rush_tensor *rush_csr_to_coo_indices_with(rush_tensor *crow_indices, rush_tensor *col_indices, bool out_int32, bool transpose);
// spdiags(diagonals, offsets, shape)
RUSH_API rush_tensor *rush_spdiags(rush_tensor *diagonals, rush_tensor *offsets, rush_ints shape);

// ---- Sparse: products

// sparse_addmm(mat, mat1, mat2, beta=None, alpha=None)
RUSH_API rush_tensor *rush_sparse_addmm(rush_tensor *mat, rush_tensor *mat1, rush_tensor *mat2);
RUSH_API rush_tensor *rush_sparse_addmm_with(rush_tensor *mat, rush_tensor *mat1, rush_tensor *mat2, rush_tensor *beta, rush_tensor *alpha);
// sampled_addmm(input, mat1, mat2, beta=None, alpha=None)
RUSH_API rush_tensor *rush_sampled_addmm(rush_tensor *input, rush_tensor *mat1, rush_tensor *mat2);
RUSH_API rush_tensor *rush_sampled_addmm_with(rush_tensor *input, rush_tensor *mat1, rush_tensor *mat2, rush_tensor *beta, rush_tensor *alpha);
// sparse_mm(mat1, mat2, reduce='sum')
RUSH_API rush_tensor *rush_sparse_mm(rush_tensor *mat1, rush_tensor *mat2);
RUSH_API rush_tensor *rush_sparse_mm_with(rush_tensor *mat1, rush_tensor *mat2, const char *reduce);
// hspmm(mat1, mat2)
RUSH_API rush_tensor *rush_hspmm(rush_tensor *mat1, rush_tensor *mat2);
// smm(input, mat2)
RUSH_API rush_tensor *rush_smm(rush_tensor *input, rush_tensor *mat2);
// sspaddmm(input, mat1, mat2, beta=None, alpha=None)
RUSH_API rush_tensor *rush_sspaddmm(rush_tensor *input, rush_tensor *mat1, rush_tensor *mat2);
RUSH_API rush_tensor *rush_sspaddmm_with(rush_tensor *input, rush_tensor *mat1, rush_tensor *mat2, rush_tensor *beta, rush_tensor *alpha);

// ---- Sparse: reductions

// sparse_sum(input, dim=None, dtype=None)
RUSH_API rush_tensor *rush_sparse_sum(rush_tensor *input);
RUSH_API rush_tensor *rush_sparse_sum_with(rush_tensor *input, rush_ints dim, rush_dtype dtype);
// sparse_softmax(input, dim, dtype=None)
RUSH_API rush_tensor *rush_sparse_softmax(rush_tensor *input, int64_t dim);
RUSH_API rush_tensor *rush_sparse_softmax_with(rush_tensor *input, int64_t dim, rush_dtype dtype);
// sparse_log_softmax(input, dim, dtype=None)
RUSH_API rush_tensor *rush_sparse_log_softmax(rush_tensor *input, int64_t dim);
RUSH_API rush_tensor *rush_sparse_log_softmax_with(rush_tensor *input, int64_t dim, rush_dtype dtype);

// ---- Sparse: shape

// _sparse_broadcast_to(input, size)
RUSH_API rush_tensor *rush_sparse_broadcast_to(rush_tensor *input, rush_ints size);
