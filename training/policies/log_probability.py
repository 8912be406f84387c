"""The log-probabilities and entropy of an `ActionDistribution`, in torch.

`torch.distributions` is not used because of its cost: see `benchmarks/torch_components.py`.
"""

import math

from torch import Tensor

from .distributions import MASKED_LOGIT, ActionDistribution

STANDARD_NORMAL_ENTROPY = 0.5 * math.log(2 * math.pi * math.e)


def compute_log_probs_and_entropy(
    distribution: ActionDistribution, outputs: Tensor, flat_actions: Tensor, mask: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Return each row's log-probability, without a Gaussian's constant, and the mean entropy."""
    log_probs, entropies, row_count = [], [], len(flat_actions)
    for component in distribution.components:
        parameters = outputs if distribution.is_categorical else outputs[:, component.output_slice]
        actions = flat_actions[:, component.action_slice]
        if component.is_discrete:
            if mask is not None:
                is_illegal = mask[:, component.mask_slice] <= 0
                parameters = parameters.masked_fill(is_illegal, MASKED_LOGIT)
            # Several times faster with the long axis last.
            all_log_probs = parameters.T.contiguous().log_softmax(0)
            log_probs.append(all_log_probs.gather(0, actions.T.long())[0])
            entropies.append((all_log_probs.exp() * all_log_probs).sum() / -row_count)
        else:
            means, log_stds = parameters.chunk(2, dim=1)
            z_scores = (actions - means) / log_stds.exp()
            log_probs.append((-0.5 * z_scores.square() - log_stds).sum(1))
            entropies.append(log_stds.sum() / row_count + component.size * STANDARD_NORMAL_ENTROPY)
    return sum(log_probs[1:], log_probs[0]), sum(entropies[1:], entropies[0])
