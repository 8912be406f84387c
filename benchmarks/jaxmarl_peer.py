"""Print the env steps per second of fully jitted PPO on JaxMARL's simple_spread with two agents.

training.py runs this script in JaxMARL's venv.
"""

import time

import jax
import jax.numpy as jnp
import jaxmarl
import optax

NUM_ENVS, FRAGMENT_LENGTH, MINIBATCH_SIZE, EPOCH_COUNT = 128, 32, 512, 2
BATCH_SIZE = NUM_ENVS * FRAGMENT_LENGTH
TRAINING_STEP_COUNT = 100
env = jaxmarl.make("MPE_simple_spread_v3", num_agents=2, num_landmarks=2)
optimizer = optax.adam(3e-3)


def create_mlp(key, input_size, output_size):
    shapes = [(input_size, 64), (64, 64), (64, output_size)]
    initializer = jax.nn.initializers.lecun_normal()
    return [
        (initializer(layer_key, shape), jnp.zeros(shape[1]))
        for layer_key, shape in zip(jax.random.split(key, 3), shapes, strict=True)
    ]


def apply_mlp(layers, values):
    for depth, (weight, bias) in enumerate(layers):
        values = (jax.nn.relu(values) if depth else values) @ weight + bias
    return values


def compute_values(weights, observations):
    joint_observations = jnp.concatenate([observations[agent] for agent in env.agents], -1)
    return apply_mlp(weights["critic"], joint_observations)[..., 0]


def compute_log_probs(weights, observations):
    logits = [apply_mlp(weights[agent], observations[agent]) for agent in env.agents]
    return jnp.stack([jax.nn.log_softmax(agent_logits) for agent_logits in logits], -2)


def gather_log_probs(log_probs, actions):
    return jnp.take_along_axis(log_probs, actions[..., None], -1)[..., 0]


def compute_loss(weights, observations, actions, old_log_probs, advantages, returns):
    log_probs, advantages = compute_log_probs(weights, observations), advantages[:, None]
    ratio = jnp.exp(gather_log_probs(log_probs, actions) - old_log_probs)
    surrogate = jnp.minimum(ratio * advantages, ratio.clip(0.8, 1.2) * advantages).mean()
    entropy = -(jnp.exp(log_probs) * log_probs).sum(-1).mean()
    value_loss = ((compute_values(weights, observations) - returns) ** 2).mean()
    return 0.5 * value_loss - surrogate - 0.02 * entropy


@jax.jit
def run_training_step(weights, optimizer_state, observations, env_state, key):
    def step_envs(carry, key):
        observations, env_state = carry
        log_probs = compute_log_probs(weights, observations)
        actions = jax.random.categorical(key, log_probs)
        actions_by_agent = dict(zip(env.agents, actions.T, strict=True))
        next_observations, env_state, rewards, dones, _ = jax.vmap(env.step)(
            jax.random.split(key, NUM_ENVS), env_state, actions_by_agent
        )
        return (next_observations, env_state), (
            observations,
            actions,
            gather_log_probs(log_probs, actions),
            rewards[env.agents[0]],
            dones["__all__"],
        )

    def compute_advantage(carry, transition):
        (next_advantage, next_value), (reward, done, value) = carry, transition
        advantage = reward + 0.99 * ~done * (next_value + 0.8 * next_advantage) - value
        return (advantage, value), advantage

    def take_gradient_step(carry, sample_indices):
        weights, optimizer_state = carry
        minibatch = jax.tree.map(lambda array: array[sample_indices], batch)
        gradients = jax.grad(compute_loss)(weights, *minibatch)
        updates, optimizer_state = optimizer.update(gradients, optimizer_state)
        return (optax.apply_updates(weights, updates), optimizer_state), None

    (observations, env_state), (*rollout, rewards, dones) = jax.lax.scan(
        step_envs, (observations, env_state), jax.random.split(key, FRAGMENT_LENGTH)
    )
    values = compute_values(weights, rollout[0])
    bootstrap = jnp.zeros(NUM_ENVS), compute_values(weights, observations)
    _, advantages = jax.lax.scan(
        compute_advantage, bootstrap, (rewards, dones, values), reverse=True
    )
    batch = (*rollout, (advantages - advantages.mean()) / advantages.std(), advantages + values)
    batch = jax.tree.map(lambda array: array.reshape(-1, *array.shape[2:]), batch)
    epoch_keys = jax.random.split(key, EPOCH_COUNT)
    orders = jnp.stack([jax.random.permutation(epoch_key, BATCH_SIZE) for epoch_key in epoch_keys])
    (weights, optimizer_state), _ = jax.lax.scan(
        take_gradient_step, (weights, optimizer_state), orders.reshape(-1, MINIBATCH_SIZE)
    )
    return weights, optimizer_state, observations, env_state


def main():
    keys = jax.random.split(jax.random.PRNGKey(0), NUM_ENVS)
    observations, env_state = jax.vmap(env.reset)(keys)
    observation_size = observations[env.agents[0]].shape[-1]
    weights = {
        agent: create_mlp(keys[index], observation_size, 5)
        for index, agent in enumerate(env.agents)
    }
    weights["critic"] = create_mlp(keys[2], 2 * observation_size, 1)
    state = weights, optimizer.init(weights), observations, env_state
    for key in keys[:2]:  # compiles
        state = jax.block_until_ready(run_training_step(*state, key))
    start_time = time.process_time()
    for key in keys[:TRAINING_STEP_COUNT]:
        state = run_training_step(*state, key)
    jax.block_until_ready(state)
    print(TRAINING_STEP_COUNT * BATCH_SIZE / (time.process_time() - start_time))


if __name__ == "__main__":
    main()
