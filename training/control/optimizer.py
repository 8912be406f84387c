"""torch's fused Adam kernel, without the `torch.optim.Optimizer` class.

Constructing that class imports torch's compiler: see `benchmarks/torch_components.py`.
"""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adam import adam

BETAS = (0.9, 0.999)


class Adam:
    def __init__(self, parameters: Iterable[Tensor], lr: float, epsilon: float = 1e-8) -> None:
        self.parameters, self.lr, self._epsilon = list(parameters), lr, epsilon
        #: A list by parameter, under each of the keys of `torch.optim.Adam`'s state.
        self.state = {
            "exp_avg": [torch.zeros_like(parameter) for parameter in self.parameters],
            "exp_avg_sq": [torch.zeros_like(parameter) for parameter in self.parameters],
            "step": [torch.zeros((), device=parameter.device) for parameter in self.parameters],
        }

    @torch.no_grad()
    def step(self, gradients: Iterable[Tensor]) -> None:
        adam(
            self.parameters,
            [gradient.contiguous() for gradient in gradients],
            self.state["exp_avg"],
            self.state["exp_avg_sq"],
            [],
            self.state["step"],
            fused=True,
            amsgrad=False,
            beta1=BETAS[0],
            beta2=BETAS[1],
            lr=self.lr,
            weight_decay=0,
            eps=self._epsilon,
            maximize=False,
        )
