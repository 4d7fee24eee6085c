"""Fits the prior's two stages."""

import numpy as np
import pyarrow as pa
import torch

from benchmarks.prior.tasks import Task
from machop_pipeline.matchers.context import Context
from machop_pipeline.matchers.features import COLUMN_PREFIX
from machop_pipeline.matchers.prior import Network
from machop_pipeline.matchers.trees import Trees, fit_trees, matrix

Sample = tuple[list[str], np.ndarray, np.ndarray, np.ndarray]  # names, rows, labels, weights


def _sample(task: Task, hard: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows and weights. A tenth of the easy non-matches stand for the rest."""
    share = np.where(hard | task.labels, 1, 0.1)
    draws = np.random.default_rng(0).random(len(share))
    rows = np.flatnonzero(draws < share * min(1, size / max(share.sum(), 1)))
    return rows, 1 / share[rows]


def fit_pair_trees(tasks: list[Task]) -> Trees:
    names = [n for n in tasks[0].features.column_names[2:] if not n.startswith(COLUMN_PREFIX)]
    tables, labels, weights = [], [], []
    for task in tasks:
        hard = np.asarray(task.features["core_grams_cosine"]) > 0.2
        invented = task.source.startswith("invented")
        rows, weight = _sample(task, hard, 5000 if task.whole and not invented else 1000)
        tables.append(task.features.select(names).take(rows))
        labels.append(task.labels[rows])
        weights.append(weight)
    return fit_trees(
        pa.concat_tables(tables),
        names,
        np.concatenate(labels),
        np.concatenate(weights),
        rounds=100,
        learning_rate=0.12,
        num_leaves=20,
        min_data_in_leaf=100,
        feature_fraction=0.25,
        lambda_l2=20,
    )


def context_sample(task: Task, logits: np.ndarray) -> Sample:
    rows, weights = _sample(task, logits > -4, 3000 if task.whole else 1200)
    context = Context(task.corpus, task.features, logits)
    features = context.features(task.features.take(rows), logits[rows])
    return list(features), matrix(features, list(features)), task.labels[rows], weights


def fit_network(samples: list[Sample], members: int = 5, decay: float = 1e-3) -> Network:
    """Several small networks, averaged into one."""
    names = samples[0][0]
    values, labels, weights = (np.concatenate([s[part] for s in samples]) for part in (1, 2, 3))
    mean, scale = values.mean(axis=0), values.std(axis=0) + 1e-3
    rows, labels, weights = (
        torch.tensor(array, dtype=torch.float32)
        for array in ((values - mean) / scale, labels, weights)
    )
    # Features of a whole table are blurred, or they would serve to tell the sources apart.
    blur = torch.tensor([0.5 if "table_" in n else 0.3 if "level_" in n else 0 for n in names])
    torch.manual_seed(0)
    torch.set_num_threads(1)
    width, steps, batch = 24, 500, 768
    direct = torch.nn.Linear(len(names), members)
    hidden = torch.nn.Linear(len(names), members * width)
    output = torch.nn.Parameter(torch.randn(members, width) / width**0.5)
    optimizer = torch.optim.Adam(
        [
            {"params": direct.parameters(), "weight_decay": decay / 10},
            {"params": [*hidden.parameters(), output], "weight_decay": decay},
        ],
        lr=0.02,
    )
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
    for _ in range(steps):
        picked = torch.randint(len(rows), (batch,))
        inputs = rows[picked] + blur * torch.randn(batch, len(names))
        logits = direct(inputs) + (hidden(inputs).relu().view(batch, members, width) * output).sum(
            2
        )
        losses = torch.nn.functional.softplus(logits) - labels[picked, None] * logits
        optimizer.zero_grad()
        (losses.sum(1) * weights[picked]).mean().backward()
        optimizer.step()
        schedule.step()
    learned = {
        "direct": direct.weight.mean(0),
        "bias": direct.bias.mean(0, keepdim=True),
        "hidden": hidden.weight.T,
        "hidden_bias": hidden.bias,
        "output": output.flatten() / members,
    }
    # Weight decay leaves denormal numbers behind, which are slow to multiply.
    arrays = {name: tensor.detach().numpy().round(6) for name, tensor in learned.items()}
    lowest, highest = np.quantile(values, [0.0005, 0.9995], axis=0)
    arrays |= {"mean": mean, "scale": scale, "lowest": lowest, "highest": highest}
    return Network(names, {n: np.ascontiguousarray(a, np.float32) for n, a in arrays.items()})
