"""PPO as a single loop of plain torch on our vector env: a baseline for the trainer's overhead."""

import numpy as np
import torch
from torch import nn

NUM_ENVS, FRAGMENT_LENGTH, MINIBATCH_SIZE = 128, 32, 512
BATCH_SIZE = NUM_ENVS * FRAGMENT_LENGTH
ACTION_COUNT = 5
LR, GAMMA, LAMBDA, CLIP_PARAM = 3e-3, 0.99, 0.9, 0.2
VF_LOSS_COEFF, ENTROPY_COEFF = 0.5, 0.02


def create_mlp(input_size, output_size):
    return nn.Sequential(
        nn.Linear(input_size, 64),
        nn.ReLU(),
        nn.Linear(64, 64),
        nn.ReLU(),
        nn.Linear(64, output_size),
    )


def run_training_steps(task, epoch_count):
    """Train indefinitely, and yield the env steps of each training step."""
    torch.set_num_threads(1)
    agent_columns = [torch.tensor(view.columns) for view in task.layout.views.values()]
    actors = [create_mlp(len(columns), ACTION_COUNT) for columns in agent_columns]
    critic = create_mlp(task.layout.space.shape[0], 1)
    optimizer = torch.optim.Adam(nn.ModuleList([*actors, critic]).parameters(), LR, fused=True)
    envs = task.make_vector_env(NUM_ENVS, np.random.default_rng(0))

    def compute_log_probs(observations):
        """Return a tensor of shape (samples, agents, actions)."""
        logits = [
            actor(observations[:, columns])
            for actor, columns in zip(actors, agent_columns, strict=True)
        ]
        return torch.stack(logits, 1).log_softmax(2)

    def step_envs():
        observations = torch.from_numpy(envs.observation["vector"])
        log_probs = compute_log_probs(observations)
        gumbel_noise = -torch.rand_like(log_probs).log().neg().log()
        actions = (log_probs + gumbel_noise).argmax(2, keepdim=True)
        envs.step(dict(zip(task.agents, actions[..., 0].T.numpy(), strict=True)))
        done = task.is_done(envs.status)
        rewards, not_done = torch.tensor(envs.status.reward).float(), torch.tensor(~done)
        done_indices = np.flatnonzero(done)
        if done_indices.size:
            envs.reset_envs(done_indices)
        return observations, actions, log_probs.gather(2, actions), rewards, not_done

    @torch.no_grad()
    def collect_batch():
        transitions = [step_envs() for _ in range(FRAGMENT_LENGTH)]
        observations, actions, log_probs, rewards, not_done = map(
            torch.stack, zip(*transitions, strict=True)
        )
        last_observations = torch.from_numpy(envs.observation["vector"])
        values = critic(torch.cat([observations, last_observations[None]]))[..., 0]
        advantages = rewards + GAMMA * not_done * values[1:] - values[:-1]
        for step in reversed(range(FRAGMENT_LENGTH - 1)):
            advantages[step] += GAMMA * LAMBDA * not_done[step] * advantages[step + 1]
        returns = advantages + values[:-1]
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        batch = observations, actions, log_probs, advantages, returns
        return [tensor.flatten(0, 1) for tensor in batch]

    def compute_loss(observations, actions, old_log_probs, advantages, returns):
        log_probs, advantages = compute_log_probs(observations), advantages[:, None, None]
        ratio = (log_probs.gather(2, actions) - old_log_probs).exp()
        clipped_ratio = ratio.clamp(1 - CLIP_PARAM, 1 + CLIP_PARAM)
        surrogate = torch.min(ratio * advantages, clipped_ratio * advantages).sum()
        entropy = -(log_probs.exp() * log_probs).sum()
        value_loss = (critic(observations)[:, 0] - returns).square().sum()
        return (VF_LOSS_COEFF * value_loss - surrogate - ENTROPY_COEFF * entropy) / MINIBATCH_SIZE

    while True:
        batch = collect_batch()
        for _ in range(epoch_count):
            for sample_indices in torch.randperm(BATCH_SIZE).split(MINIBATCH_SIZE):
                optimizer.zero_grad()
                compute_loss(*(tensor[sample_indices] for tensor in batch)).backward()
                optimizer.step()
        yield BATCH_SIZE
