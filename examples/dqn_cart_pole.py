"""Deep Q-learning balances a pole on a simulated cart: python examples/dqn_cart_pole.py"""

import numpy as np

import sprat
from sprat import nn

CARTS, TURNS, BATCH, DISCOUNT = 16, 6000, 128, 0.99
LIMITS = np.array([2.4, np.inf, 0.21, np.inf])  # of the position, speed, angle and spin


def q_network():
    return nn.MLP([4, 128, 128, 2])


def temporal_difference(values, target):
    action, worth = target
    error = np.abs(np.take_along_axis(values, action[:, None], axis=1)[:, 0] - worth)
    return np.where(error < 1, 0.5 * error**2, error - 0.5)


def pushed(state, action):
    """20 ms later, and whether it has failed. The cart weighs 1 kg, and the pole of 1 m a tenth of that."""
    _, speed, angle, spin = state.T
    push = (20.0 * action - 10 + 0.05 * spin**2 * np.sin(angle)) / 1.1
    twist = (9.8 * np.sin(angle) - np.cos(angle) * push) / (2 / 3 - np.cos(angle) ** 2 / 22)
    state = state + 0.02 * np.stack([speed, push - twist * np.cos(angle) / 22, spin, twist], axis=1)
    return state, (np.abs(state) > LIMITS).any(axis=1)


def steps_upright(model, state, most=500):
    is_up, steps = np.ones(len(state), bool), 0
    for _ in range(most):
        state, failed = pushed(state, model.forward(state.clip(-9, 9)).argmax(axis=1))
        is_up &= ~failed
        steps += is_up.mean()
    return steps


if __name__ == "__main__":
    rng, model, frozen = np.random.default_rng(0), q_network(), q_network()
    trainer = sprat.Trainer(model, sprat.Adam(1e-3), temporal_difference, task="values", ema=0.999)
    before, after = np.zeros((2, TURNS, CARTS, 4))
    actions, failures = np.zeros((2, TURNS, CARTS), int)
    state = rng.uniform(-0.05, 0.05, (CARTS, 4))
    for turn in range(TURNS):
        explores = rng.random(CARTS) < max(0.2, 1 - turn / 1000)
        action = np.where(explores, rng.integers(2, size=CARTS), model.forward(state).argmax(axis=1))
        before[turn], actions[turn] = state, action
        after[turn], failures[turn] = state, failed = pushed(state, action)
        state[failed] = rng.uniform(-0.05, 0.05, (failed.sum(), 4))

        replayed = rng.integers(turn + 1, size=BATCH), rng.integers(CARTS, size=BATCH)
        worth = np.where(failures[replayed], -1.0, DISCOUNT * frozen.forward(after[replayed]).max(axis=1))
        trainer.step(before[replayed], (actions[replayed], worth))
        if turn % 50 == 0:
            frozen.load_state_dict(model.state_dict())

    trainer.use_average()
    print(f"Steps upright, of 500: {steps_upright(model, rng.uniform(-0.05, 0.05, (100, 4))):.0f}")
