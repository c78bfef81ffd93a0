"""The calls that growth.py measures, by op family. Each operand has about N elements; see `operands` there."""

# A bar separates calls. In `grad(f, ...)`, the operands require grad, and the call includes backward.
FAMILIES = {
    "pointwise": """
        x + y | x.sin() | x.clamp(0, 1) | x.clamp(y, y) | x.addcmul(x, y, value=2) | x.addcdiv(x, y, value=2)
        x.lerp(y, 0.3) | x.logit() | x.frac() | x.round(decimals=2) | x.nan_to_num() | x.isnan() | x.isinf()
        x.isfinite() | x.isclose(y) | x.masked_fill(mask, 1) | torch.where(mask, x, y) | x.pow(-2) | x.xlogy(y)
        x.hypot(y) | x.logaddexp(y) | x.ldexp(y) | x.sinc() | x.deg2rad() | x.copysign(y) | x.heaviside(y)
        x.fmax(y) | x.logical_and(y) | x.sub(y, alpha=2) | x.sgn() | torch.special.entr(x) | torch.special.ndtr(x)
        torch.special.log_ndtr(x) | x.mvlgamma(2) | x.i0() | x.erfinv() | x.addcmul_(x, y) | x.clamp_(0, 1)
        x.sub_(y, alpha=2) | x.nan_to_num_() | x.masked_fill_(mask, 0) | x.pow_(0.5) | h + h | h.exp()
        h.addcmul(h, h) | u + 1 | u * u | u.float() | u > 3 | mask & mask | ~mask | z * z | z.abs() | z.exp()
        z.sin() | z.sqrt() | z / z | z.angle() | torch.polar(x, y)""",
    "activations": """
        F.relu(x) | F.gelu(x) | F.mish(x) | F.selu(x) | F.celu(x, 2.0) | F.glu(m) | F.softsign(x) | F.tanhshrink(x)
        F.hardshrink(x) | F.softshrink(x) | F.threshold(x, 0.5, 1) | F.logsigmoid(x) | F.hardswish(x) | F.mish(h)
        F.relu_(x) | F.silu(x, inplace=True) | F.leaky_relu_(x) | F.hardtanh_(x) | F.elu_(x) | F.dropout(x)
        F.rrelu(x, training=True) | m.softmax(1) | m.softmax(0) | m.log_softmax(0) | hm.softmax(1) | grad(F.mish, x)
        grad(F.gelu, x) | grad(F.selu, x) | grad(F.glu, m) | grad(F.softmax, m, 1) | grad(torch.logit, x)
        grad(F.dropout, x) | grad(torch.atan2, x, y)""",
    "reductions": """
        x.sum() | m.sum(0) | m.sum(1) | m[:, ::2].sum() | x[:1].expand(N).sum() | x.mean() | x.prod() | x.max()
        x.argmax() | m.max(0) | m.max(1) | m.argmin(0) | x.aminmax() | x.var() | m.std(0) | torch.var_mean(m, 1)
        x.norm() | x.norm(1) | x.norm(3) | x.norm(torch.inf) | m.norm(dim=1) | torch.linalg.vector_norm(x)
        m.logsumexp(1) | x.nansum() | x.nanmean() | x.any() | x.all() | x.count_nonzero() | torch.equal(x, y)
        torch.allclose(x, y) | x.dist(y) | x.dot(y) | F.normalize(m) | u.max() | u.sum() | u.argmax() | u.any()
        u.amin() | u.view(-1, 1000).max(1) | u.view(-1, 1000).sum(0) | mask.any() | mask.sum()
        mask.count_nonzero() | h.sum() | h.mean() | h.max() | h.argmax() | h.var() | h.norm() | hm.sum(0)
        x.sum(dtype=torch.float64) | z.sum() | z.mean() | z.norm() | m.T.cov() | m.renorm(2, 0, 1)
        F.cosine_similarity(m, m) | grad(torch.sum, x) | grad(torch.amax, x) | grad(torch.var, x)
        grad(torch.norm, x) | grad(torch.prod, x) | grad(torch.logsumexp, m, 1)""",
    "scans": """
        x.cumsum(0) | m.cumsum(0) | m.cumprod(1) | x.cummax(0) | x.logcumsumexp(0) | h.cumsum(0) | u.cumsum(0)
        x.diff() | torch.trapezoid(x) | torch.cumulative_trapezoid(x) | torch.gradient(x)
        grad(torch.cumprod, m, 1)""",
    "ordering": """
        x.sort() | m.sort(0) | x.argsort() | u.sort() | h.sort() | x.topk(10) | m.topk(5) | hm.topk(5)
        x.kthvalue(9) | x.median() | m.median(1) | m.mode(1) | m.quantile(0.3, 1) | x.nanmedian()
        torch.searchsorted(x[:999].sort()[0], y) | torch.bucketize(x, x[:9].sort()[0]) | torch.isin(i, i[:99])""",
    "counting": """
        x.histc(10) | x.histogram(10) | torch.histogramdd(x.view(-1, 2), 5) | i.bincount() | u.bincount()
        i.bincount(x) | i.unique() | u.unique() | i.unique(return_inverse=True) | i.unique_consecutive()
        mask.nonzero() | (x > 0.999).nonzero() | F.one_hot(i[: N // 1000], 1000)""",
    "indexing": """
        x[i] | m[i[: len(m)]] | m[:, i[:1000]] | m[i, i] | x[mask] | m[mask[: len(m)]] | u[i] | x[i.int()]
        x.take(i) | m.gather(1, i.view_as(m)) | m.index_select(1, i[:1000]) | x.masked_select(mask)
        m.take_along_dim(i.view_as(m), 1) | x.index_put_((i,), y) | x.index_put_((i,), y, True)
        x.index_put_((mask,), y[0]) | m.scatter_(1, i.view_as(m), 1.0) | x.scatter_add_(0, i, y)
        h.scatter_add_(0, i, h.clone()) | x.scatter_reduce(0, i, y, 'amax') | x.scatter_reduce(0, i, y, 'mean')
        x.index_add_(0, i, y) | m.index_add(0, i[: len(m)], m) | hm.index_add_(0, i[:9], hm[:9].clone())
        m.index_fill_(0, i[:9], 1) | m.index_copy_(0, i[:1], m[:1].clone()) | x.masked_scatter(mask, y)
        x.put_(i, y) | F.embedding(i[: len(m)], m) | F.embedding(i[:9], hm)
        F.embedding_bag(i[: N // 100].view(-1, 100), m)
        F.embedding_bag(i[: N // 100].view(-1, 100), m, mode='max') | grad(F.embedding, i[: len(m)], m)
        grad(F.embedding_bag, i[: N // 100].view(-1, 100), m) | grad(torch.take, x, i)""",
    "copies": """
        torch.cat([x, y]) | torch.stack([x, y], 1) | m.T.contiguous() | x.flip(0) | x.roll(5)
        m.roll((1, 1), (0, 1)) | m.repeat(1, 2) | x.repeat_interleave(2) | x.repeat_interleave(mask.long())
        m.tril() | m.triu_() | m.rot90() | x[:3000].diag() | x.tile(2) | F.pad(image, (1, 1, 1, 1))
        F.pad(image, (1, 1, 1, 1), 'reflect') | F.pad(image, (1, 1, 1, 1), 'circular')
        F.pad(x[None], (1, 1), 'replicate') | F.pixel_shuffle(image, 2) | torch.block_diag(m, m[:9])
        torch.kron(m, m[:1, :2])""",
    "factories": """
        torch.zeros(N) | torch.arange(N) | torch.arange(N, dtype=torch.uint8) | torch.linspace(0, 1, N)
        torch.logspace(0, 1, N) | torch.eye(int(N**0.5)) | torch.hann_window(N)
        torch.tril_indices(N // 1000, 1000) | torch.rand(N) | torch.randn(N) | torch.randn(N, dtype=torch.bfloat16)
        torch.randint(9, (N,), dtype=torch.uint8) | torch.randperm(N) | x.bernoulli() | x.normal_() | x.uniform_()
        x.bernoulli_(0.3) | x.exponential_() | torch.normal(x, y) | m.multinomial(1) | m.multinomial(9, True)
        torch.poisson(x) | torch.nn.init.trunc_normal_(x)""",
    "products": """
        m @ m[:99].T | m.T @ m[:, :9] | m @ x[:1000] | F.linear(hm[:1], hm) | hm @ hm[:9].T
        m.addmm(m[:, :9], m[:9], alpha=2) | m.view(-1, 10, 100) @ m.view(-1, 100, 10)
        m.view(-1, 10, 100) @ m[:100, :9] | x[: len(m)].outer(x[:1000]) | m.addr(x[: len(m)], x[:1000])
        torch.einsum('ij,ij->i', m, m) | torch.einsum('ij,kj->ik', m, m[:9]) | z.view_as(m) @ z[:1000]
        torch.cdist(m, m[:99]) | torch.cdist(m, m[:9], 1) | F.pdist(m[: int(len(m) ** 0.5) * 4])
        F.pairwise_distance(m, m) | F.bilinear(m[:, :30], m[:, :30], x[:27000].view(30, 30, 30))
        torch.cross(m[:, :999].reshape(-1, 3), m[:, :999].reshape(-1, 3), 1)""",
    "linalg": """
        torch.linalg.inv(small) | torch.linalg.solve(small, small) | torch.linalg.cholesky(small)
        torch.linalg.det(small) | torch.linalg.eigvalsh(small[: N // 1000]) | torch.linalg.qr(m.view(-1, 10))
        torch.linalg.svdvals(m.view(-1, 10)) | torch.linalg.matrix_norm(small) | torch.linalg.matrix_exp(small / 99)""",
    "fft": """
        torch.fft.fft(z) | torch.fft.rfft(x) | torch.fft.rfft(m) | torch.fft.fft2(image)
        torch.fft.irfft(z.view_as(m)) | torch.stft(x, 400, window=x[:400], return_complex=True)
        torch.fft.fftshift(m)""",
    "convolutions": """
        F.conv1d(line, x[:48].view(4, 4, 3)) | F.conv2d(image, kernel) | F.conv2d(image, kernel, stride=2)
        F.conv2d(image.half(), kernel.half()) | F.conv2d(image, kernel[:, :1], groups=16)
        F.conv_transpose2d(image, kernel) | F.conv3d(volume, x[:432].view(4, 4, 3, 3, 3))
        F.conv2d(x.view(1, 1, -1, 1000), kernel[:1, :1]) | F.unfold(image, 2, stride=2)
        F.fold(m.view(1, 4, -1), (N // 1000, 1000), 2, stride=2) | grad(F.conv2d, image, kernel)""",
    "pooling": """
        F.max_pool1d(line, 4) | F.avg_pool1d(line, 4) | F.max_pool2d(image, 2) | F.avg_pool2d(image, 3)
        F.max_pool3d(volume, 2) | F.avg_pool3d(volume, 2) | F.adaptive_avg_pool2d(image, 1)
        F.adaptive_avg_pool2d(image, 7) | F.adaptive_max_pool1d(line, 9) | F.lp_pool2d(image, 2, 2)
        F.max_pool2d(h.view_as(image), 2) | F.max_pool2d(x.view(1, 1, -1, 1000), 2)
        F.max_unpool1d(line, i.view_as(line), 1) | grad(F.max_pool2d, image, 2) | grad(F.avg_pool1d, line, 4)""",
    "resampling": """
        F.interpolate(image, scale_factor=2) | F.interpolate(image, scale_factor=0.5, mode='bilinear')
        F.interpolate(line, scale_factor=0.5) | F.interpolate(line, scale_factor=2, mode='linear')
        F.interpolate(image, scale_factor=0.5, mode='bicubic', antialias=True)
        F.interpolate(volume, scale_factor=0.5, mode='trilinear')
        F.interpolate(u.view_as(image), scale_factor=0.5)
        F.grid_sample(image, image[:, :2].permute(0, 2, 3, 1), align_corners=True)""",
    "norms": """
        F.layer_norm(m, (1000,)) | F.layer_norm(hm, (1000,)) | F.rms_norm(m, (1000,))
        F.batch_norm(image, None, None, training=True) | F.batch_norm(h.view_as(image), h[:16], h[:16])
        F.group_norm(image, 4) | F.instance_norm(image) | F.local_response_norm(image, 3)
        grad(F.layer_norm, m, (1000,)) | grad(F.group_norm, image, 4)""",
    "losses": """
        F.mse_loss(x, y) | F.l1_loss(x, y) | F.huber_loss(x, y) | F.binary_cross_entropy(x, y)
        F.binary_cross_entropy_with_logits(x, y) | F.kl_div(m, m, reduction='sum') | F.cross_entropy(m, i[: len(m)])
        F.cross_entropy(hm, i[: len(m)]) | F.cross_entropy(m, m)
        F.cross_entropy(m, i[: len(m)], label_smoothing=0.1) | F.nll_loss(m, i[: len(m)]) | F.soft_margin_loss(x, y)
        F.multi_margin_loss(m, i[: len(m)]) | F.multilabel_margin_loss(m.view(-1, 20), i.view(-1, 20) % 20)
        F.triplet_margin_loss(m, m, m) | F.poisson_nll_loss(x, y) | F.gaussian_nll_loss(x, y, y)
        F.ctc_loss(m.view(100, -1, 100), i[: N // 1000].view(-1, 10) % 99 + 1, [99] * (N // 10000), [9] * (N // 10000))
        grad(F.mse_loss, x, y) | grad(F.cross_entropy, m, i[: len(m)])""",
    "sequences": """
        F.scaled_dot_product_attention(heads, heads, heads)
        F.scaled_dot_product_attention(heads, heads, heads, is_causal=True)
        F.scaled_dot_product_attention(*[h.view_as(heads)] * 3)
        grad(F.scaled_dot_product_attention, heads, heads, heads)
        torch.nn.LSTM(100, 20).requires_grad_(False)(m.view(100, -1, 100))
        torch.nn.GRU(100, 20).requires_grad_(False)(m.view(100, -1, 100))""",
    "training": """
        step(torch.optim.SGD, x) | step(torch.optim.Adam, x) | step(torch.optim.Adam, h) | clip(x) | chain(N // 500)""",
}
