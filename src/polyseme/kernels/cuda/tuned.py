"""The CUDA kernel set. The host only queues work: no operation waits for the GPU."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from polyseme.kernels import attention
from polyseme.kernels.attention import Placement, Scores
from polyseme.kernels.cuda import attention as flash
from polyseme.kernels.cuda.dropout import fused_draw
from polyseme.kernels.cuda.multiply import ByCopy, wide_product
from polyseme.kernels.derived import Derived
from polyseme.kernels.noise import Drop
from polyseme.kernels.plain import AdamStep, Kernels
from polyseme.packing import Ints, Layout

_MEMORY_PER_BUDGET = 16 << 30  # bytes, for each multiple of the plain token budgets
_MOST_BUDGETS = 4


class CudaKernels(Kernels):
    queues_work = True

    def __init__(self, device: torch.device | str, dtype: torch.dtype, memory: int = 0) -> None:
        """`memory` is the GPU's, in bytes."""
        super().__init__(device, dtype)
        budgets = min(max(memory // _MEMORY_PER_BUDGET, 1), _MOST_BUDGETS)
        self.inference_tokens, self.training_tokens = budgets * self.inference_tokens, budgets * self.training_tokens
        self._copies = Derived(Tensor.bfloat16)

    def forget(self) -> None:
        self._copies.clear()

    def multiply(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if x.dtype != torch.bfloat16 or not len(x):
            return super().multiply(x, weight, bias)
        copies = self._copies(weight), None if bias is None else self._copies(bias)
        by_copy: Callable[..., Tensor] = ByCopy.apply
        return by_copy(x, weight, bias, *copies) if torch.is_grad_enabled() else functional.linear(x, *copies)

    def logits(self, x: Tensor, vocabulary: Tensor, bias: Tensor | None) -> Tensor:
        if self.dtype == torch.float32 or torch.is_grad_enabled() or not len(x):
            return super().logits(x, vocabulary, bias)
        logits = wide_product(x.bfloat16(), self._copies(vocabulary).T)
        return logits if bias is None else logits.add_(bias)

    def drop(self, x: Tensor, drop: Drop | None) -> Tensor:
        if drop is None:
            return x
        bits = fused_draw(self.device)(self.tensor(drop.keys)[:, None], torch.arange(x.shape[1], device=x.device))
        return attention.dropped(x, drop, bits)

    def attend(
        self, query: Tensor, key: Tensor, value: Tensor, queries: Layout, keys: Layout, scores: Scores,
        drop: Drop | None = None, slots: Ints | None = None,
    ) -> Tensor:  # fmt: skip
        if drop:  # FlashAttention's own masks would depend on a sequence's place in its batch
            return attention.attend(query, key, value, queries, keys, scores, drop, slots, fused_draw(self.device))
        if plan := flash.plan_for(query, key, Placement(queries, keys, slots), scores):
            return flash.attend(query, key, value, plan, scores)
        return super().attend(query, key, value, queries, keys, scores, None, slots)

    def squared_norm(self, *gradients: Tensor) -> Tensor:
        return torch.nn.utils.get_total_norm([each.float() for each in gradients]).square()

    def adam_each(self, tensors: Sequence[Sequence[Tensor]], step: AdamStep, scale: Tensor | None = None) -> None:
        weights, gradients, means, variances = map(list, zip(*tensors, strict=True))
        copied = [(weight, copy) for weight in weights if (copy := self._copies.held(weight)) is not None]
        scale = torch.full((), step.gradient_scale, device=self.device) if scale is None else scale
        # `step` has the bias corrections in it, and after endless steps the routine's own are 1.
        counts = [torch.full((), torch.inf, device=self.device)] * len(weights)
        torch._fused_adamw_(
            weights, [each.float() for each in gradients], means, variances, [], counts,
            lr=step.size, beta1=step.beta1, beta2=step.beta2, eps=step.eps, amsgrad=False, maximize=False,
            weight_decay=(1 - step.shrink) / step.size if step.size else 0.0,
            grad_scale=scale.reciprocal(), found_inf=scale.isnan().float(),
        )  # fmt: skip
        torch.autograd.graph.increment_version(weights)  # the routine does not
        if copied:
            torch._foreach_copy_([copy for _, copy in copied], [weight for weight, _ in copied])
        for weight, copy in copied:
            self._copies.keep(copy, weight)
