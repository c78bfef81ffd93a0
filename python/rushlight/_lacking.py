"""Members of PyTorch's Tensor that ours may lack. One that it has comes first in the search, and hides its entry."""

from __future__ import annotations

from ._loading import lacking

NAMES = """
    as_strided_ as_strided_scatter ccol_indices chalf coalesce col_indices const_data_ptr crow_indices dense_dim
    dequantize dim_order eig grad_dtype hash_tensor index indices int_repr ipu is_coalesced is_distributed is_ipu
    is_maia is_mtia is_vulkan lstsq map2_ map_ module_load mtia name new_empty_strided q_per_channel_axis
    q_per_channel_scales q_per_channel_zero_points q_scale q_zero_point qscheme record_stream reinforce resize resize_as
    resize_as_sparse_ row_indices slice_inverse smm solve sparse_dim sparse_mask sparse_resize_ sparse_resize_and_clear_
    sspaddmm storage_type symeig to_dense to_mkldnn to_padded_tensor to_sparse to_sparse_bsc to_sparse_bsr to_sparse_coo
    to_sparse_csc to_sparse_csr unsafe_split_with_sizes volatile xpu
""".split()


class _Absent(str):
    def __get__(self, instance: object, owner: object = None) -> None:
        raise lacking(f"Tensor.{self}")


Members = type("Members", (), {"__slots__": (), **{name: _Absent(name) for name in NAMES}})
