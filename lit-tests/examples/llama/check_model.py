"""Compares the model with NumPy's. Takes a scratch folder, a device and the weights' format."""

import sys
from itertools import islice
from pathlib import Path

import numpy as np
import tiny

# isort: split
from checkpoint import Checkpoint
from model import Model, Sampling

scratch, device, format_name = sys.argv[1:]
weights = tiny.tensors()
model = Model(Checkpoint(tiny.save(Path(scratch) / device, weights)), device, tiny.CONTEXT, format_name)
tokens = np.random.default_rng(2).integers(tiny.VOCABULARY, size=tiny.CONTEXT).tolist()
wanted = tiny.logits(weights, tokens)
tolerance = 1e-4 if model.activations == "f32" else 3e-2

# A prompt, steps of decoding, a few tokens at once, and a second prompt that fills the context.
for count in [41, 1, 1, 5, 47, 1]:
    chosen = model.step(tokens[len(model.cached) :][:count], Sampling())
    found, exact = model.logits(), wanted[len(model.cached) - 1]
    assert np.linalg.norm(found - exact) <= tolerance * np.linalg.norm(exact), len(model.cached)
    assert chosen == found.argmax()

# Only the token goes up, and only the choice and the status come back.
for sampling in [Sampling(), Sampling(0.8, 0.9)]:
    model.plan.take_profile()
    assert len(list(islice(model.generate(tokens[:50], sampling), 4))) == 4
    profile = model.plan.take_profile()
    assert max(profile["bytes_to_device"], profile["bytes_to_host"]) <= 4 * 256, profile
    assert sampling.temperature or profile["kernel_launches"] <= 4 * (12 * tiny.LAYERS + 10), profile

# Draws follow the odds of the nucleus. They are checked where a step is cheap.
if device == "cpu":
    draws = np.array([next(model.generate(tokens[:9], Sampling(0.3, 0.7, seed))) for seed in range(1000)])
    odds = np.exp(wanted[8] / 0.3)
    order = np.argsort(-odds)
    nucleus = order[: np.searchsorted(np.cumsum(odds[order]), 0.7 * odds.sum()) + 1]
    assert 3 < len(nucleus) < 40 and set(draws) == set(nucleus), (nucleus, set(draws))
    expected = len(draws) * odds[nucleus] / odds[nucleus].sum()
    assert (np.abs(np.bincount(draws)[nucleus] - expected) < 4 * np.sqrt(expected)).all()
    assert next(model.generate(tokens[:9], Sampling(5.0, 0.0, 7))) == order[0]
