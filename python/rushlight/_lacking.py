"""Members of PyTorch's Tensor that ours may lack. One that it has comes first in the search, and hides its entry."""

from __future__ import annotations

from ._loading import lacking

NAMES = """
    aminmax apply_ as_strided_ as_strided_scatter bincount cauchy_ ccol_indices chalf cholesky cholesky_inverse
    cholesky_solve coalesce col_indices const_data_ptr corrcoef cov crow_indices cummax cummin dense_dim dequantize det
    diagflat diagonal_scatter dim_order dist dsplit eig fill_diagonal_ fliplr flipud geometric_ geqrf grad_dtype
    hardshrink hash_tensor histc histogram hsplit index index_reduce index_reduce_ indices int_repr inverse ipu
    is_coalesced is_distributed is_ipu is_maia is_mtia is_nonzero is_same_size is_set_to is_shared is_signed is_vulkan
    is_xla istft kthvalue log_normal_ logcumsumexp logdet lstsq lu lu_solve map2_ map_ masked_scatter masked_scatter_
    matrix_exp matrix_power median mode module_load msort mtia name nanmean nanmedian nanquantile nansum narrow_copy
    new_empty_strided nonzero_static orgqr ormqr pinverse prelu put put_ q_per_channel_axis q_per_channel_scales
    q_per_channel_zero_points q_scale q_zero_point qr qscheme quantile record_stream reinforce renorm renorm_ resize
    resize_ resize_as resize_as_ resize_as_sparse_ rot90 row_indices scatter_reduce scatter_reduce_ select_scatter set_
    share_memory_ slice_inverse slice_scatter slogdet smm solve sparse_dim sparse_mask sparse_resize_
    sparse_resize_and_clear_ sspaddmm stft storage_type svd symeig take_along_dim tensor_split to_dense to_mkldnn
    to_padded_tensor to_sparse to_sparse_bsc to_sparse_bsr to_sparse_coo to_sparse_csc to_sparse_csr triangular_solve
    unique unique_consecutive unsafe_chunk unsafe_split unsafe_split_with_sizes values vdot volatile vsplit xpu
""".split()


class _Absent(str):
    def __get__(self, instance: object, owner: object = None) -> None:
        raise lacking(f"Tensor.{self}")


Members = type("Members", (), {"__slots__": (), **{name: _Absent(name) for name in NAMES}})
