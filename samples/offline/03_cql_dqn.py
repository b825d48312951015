"""Conservative Q-learning, or CQL (Kumar et al. 2020), on a double DQN.

Online, an action that is valued too highly gets tried, and so corrected. Offline it never is, and
the target's maximum spreads the error. CQL adds a penalty that pushes all Q-values down, the
highest most, and the recorded action's back up. Compare --cql-weight 0.
"""

import torch
from ignite.engine import Engine
from torch import Tensor, nn

from ptan2 import agent, experience, ignite, losses, offline
from ptan2.run import CQLConfig, OfflineRun


def main(run: OfflineRun[CQLConfig]) -> None:
    cfg, count = run.config, run.action_count
    encoder = run.make_encoder()
    net = nn.Sequential(encoder, nn.Linear(encoder.out_features, count)).to(run.device)
    target = agent.TargetNet(net)
    weight = offline.PenaltyWeight(cfg.cql_weight, cfg.cql_budget).to(run.device)
    learned = [*net.parameters(), *weight.parameters()]
    optimizer = torch.optim.Adam(learned, cfg.lr, eps=cfg.adam_eps, fused=True)
    batches = run.load_batches(cfg.n_steps)

    def update(engine: Engine, batch: experience.Batch) -> dict[str, Tensor | float]:
        with torch.no_grad():
            next_q = target.target_model(batch.next_states)
            choosing_q = net(batch.next_states)
            targets = losses.double_q_target(batch.rewards, batch.discounts, choosing_q, next_q)
        q = net(batch.states)
        errors = losses.td_error(q, batch.actions, targets)
        penalties = losses.cql_penalty(q, batch.actions, cfg.cql_temperature)
        loss = (losses.huber(errors) + weight(penalties)).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return {"loss": loss.detach(), "penalty": penalties.detach().mean(), "weight": weight.value}

    engine = Engine(update)
    ignite.TargetSync(target, alpha=1 - cfg.tau).attach(engine)
    run.train(engine, batches, batches, net, target=target, weight=weight, optimizer=optimizer)


if __name__ == "__main__":
    with OfflineRun.from_flags(CQLConfig, __doc__) as run:
        main(run)
