"""Small runs, each with one fault or with a harmless lookalike. A comment marks the line that an event should name.

They run one after another in forks of this process, so that torch loads once.
"""

import copy
import io
import os
import pickle
import sys
import traceback
import weakref
from types import SimpleNamespace

import torch
import torch.nn.functional as F
from torch import nn
from torch.optim.lr_scheduler import CosineAnnealingLR, LambdaLR, StepLR
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

torch.set_num_threads(1)
torch.manual_seed(0)
X, Y = torch.randn(64, 8), torch.randn(64, 1)
TRAINED = []
BATCHES = list(zip(X.split(8), Y.split(8), strict=True))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.Dropout(0.1), nn.Linear(16, 16))
        self.head = nn.Linear(16, 1)

    def forward(self, x):
        return self.head(self.body(x))


def train(model, optimizer=None, loss=None, after=lambda: None):
    optimizer = optimizer or torch.optim.Adam(model.parameters(), 1e-2)
    for x, y in BATCHES:
        optimizer.zero_grad()
        (loss(x, y) if loss else F.mse_loss(model(x), y)).backward()  # trains_in_eval
        optimizer.step()  # rate_at_zero negative_rate small_steps_in_bf16 zero_loss
        after()
    TRAINED.append(sum(each.double().sum().item() for each in model.parameters()))


def saved(content):
    torch.save(content, file := io.BytesIO())
    return io.BytesIO(file.getvalue())


def checkpoint_file():
    model = Net()
    optimizer = torch.optim.Adam(model.parameters())
    state = {
        number: {"step": torch.tensor(3.0), "exp_avg": each * 0, "exp_avg_sq": each * 0}
        for number, each in enumerate(model.parameters())
    }
    schedule = StepLR(optimizer, 2).state_dict() | {"last_epoch": 3}
    with torch.no_grad():
        return saved(
            {"model": model.state_dict(), "optimizer": optimizer.state_dict() | {"state": state}, "schedule": schedule}
        )


def head_left_out():
    model = Net()
    train(model, torch.optim.Adam(model.body.parameters()))  # head_left_out


def head_replaced_late():
    model = Net()
    optimizer = torch.optim.Adam(model.parameters())  # head_replaced_late
    model.head = nn.Sequential(nn.Linear(16, 64), nn.Linear(64, 1))
    train(model, optimizer)


def weights_assigned_late():
    model = Net()
    optimizer = torch.optim.Adam(model.parameters())  # weights_assigned_late
    model.load_state_dict(Net().state_dict(), assign=True)
    train(model, optimizer)


def graph_cut():
    model = Net()
    train(model, loss=lambda x, y: F.mse_loss(model.head(model.body(x).detach()), y))  # graph_cut


def zero_loss():
    model = Net()
    train(model, loss=lambda x, y: model(x).sum() * 0)


def small_steps_in_bf16():
    model = Net().bfloat16()
    train(model, torch.optim.AdamW(model.parameters(), 1e-6), lambda x, y: model(x.bfloat16()).square().mean())


def rate_at_zero():
    model = Net()
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer, after=LambdaLR(optimizer, lambda step: step // 100).step)


def negative_rate():
    model = Net()
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer, after=LambdaLR(optimizer, lambda step: 1 - step / 5).step)


def idle_scheduler():
    model = Net()
    optimizer = torch.optim.Adam(model.parameters())
    CosineAnnealingLR(optimizer, 8)  # idle_scheduler
    train(model, optimizer)


def never_cleared():
    model = Net()
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for x, y in BATCHES:
        F.mse_loss(model(x), y).backward()
        optimizer.step()  # never_cleared


def trains_in_eval():
    train(Net().eval())


def evaluates_in_train():
    train(model := Net())
    with torch.no_grad():
        for x, _ in DataLoader(TensorDataset(X, Y), 8):  # evaluates_in_train
            model(x)


def prefixed_keys():
    weights = {f"module.{name}": each for name, each in Net().state_dict().items()}
    (model := Net()).load_state_dict(weights, strict=False)  # prefixed_keys
    train(model)


def optimizer_not_resumed():
    content = torch.load(checkpoint_file())  # optimizer_not_resumed
    (model := Net()).load_state_dict(content["model"])
    train(model)


def scheduler_not_resumed():
    content = torch.load(checkpoint_file())  # scheduler_not_resumed
    (model := Net()).load_state_dict(content["model"])
    optimizer = torch.optim.Adam(model.parameters())
    scheduler = StepLR(optimizer, 2)
    optimizer.load_state_dict(content["optimizer"])
    train(model, optimizer, after=scheduler.step)


def crossed_loss():
    model = Net()
    train(model, loss=lambda x, y: F.mse_loss(model(x), y.flatten()))  # crossed_loss


def crossed_by_hand():
    model = Net()
    train(model, loss=lambda x, y: (model(x) - y.flatten()).abs().mean())  # crossed_by_hand


class Recurrent(nn.Module):
    def __init__(self, batch_first, axis=-1):
        super().__init__()
        self.axis = axis
        self.embed, self.rnn, self.head = nn.Linear(2, 6), nn.GRU(6, 6, batch_first=batch_first), nn.Linear(6, 3)

    def forward(self, x):
        hidden = self.rnn(self.embed(x.view(-1, 4, 2)).relu())[0]  # mixed_by_an_rnn
        return self.head(hidden[:, -1]).softmax(self.axis)  # mixed_by_a_softmax


def train_on_a_loader(model, loss=lambda output: output.square().mean()):
    optimizer = torch.optim.Adam(model.parameters())
    for x, _ in DataLoader(TensorDataset(X, Y), 7, drop_last=True):  # No other axis has this length.
        optimizer.zero_grad()
        loss(model(x)).backward()
        optimizer.step()
    TRAINED.append(sum(each.double().sum().item() for each in model.parameters()))


def mixed_by_an_rnn():
    train_on_a_loader(Recurrent(batch_first=False))


def mixed_by_a_softmax():
    train_on_a_loader(Recurrent(batch_first=True, axis=0))


class Attending(nn.Module):
    def __init__(self, mask, fused):
        super().__init__()
        self.mask, self.fused = mask, fused
        self.embed, self.place, self.head = nn.Embedding(50, 8), nn.Embedding(12, 8), nn.Linear(8, 50)

    def forward(self, ids):
        x = (self.embed(ids) + self.place(torch.arange(12))).unsqueeze(1)
        if self.fused:
            return self.head(F.scaled_dot_product_attention(x, x, x, self.mask)[:, 0])  # no_mask
        return self.head(((x @ x.mT / 8).masked_fill(~self.mask, -1e4).softmax(-1) @ x)[:, 0])  # mask_off_by_one


def predict_tokens(mask, fused=False, prefix=0):
    model, ids = Attending(mask, fused), torch.randint(50, (4, 13))
    targets = ids[:, 1:].clone()
    targets[:, :prefix] = -100
    train(model, loss=lambda x, y: F.cross_entropy(model(ids[:, :-1]).flatten(0, 1), targets.flatten()))


def no_mask():
    predict_tokens(None, fused=True)


def mask_off_by_one():
    predict_tokens(torch.ones(12, 12).tril(1).bool())


class TinyForCausalLM(nn.Module):
    def __init__(self):
        super().__init__()
        self.config = SimpleNamespace(model_type="tiny", bos_token_id=1, eos_token_id=2, pad_token_id=2)
        self.embed, self.head = nn.Embedding(50, 8), nn.Linear(8, 50)

    def forward(self, input_ids, attention_mask, labels):
        return F.cross_entropy(self.head(self.embed(input_ids))[:, :-1].mT, labels[:, 1:])


def tune(ignored, start=(1, 7)):
    """Each sample ends in EOS, and is padded with it."""
    model, ids = TinyForCausalLM(), torch.tensor([[*start, 8, 9, 10, 11, 2, 2, 2, 2]] * 2)
    mask = (torch.arange(10) < 7).long().expand(2, -1)
    labels = ids.masked_fill(ignored(ids, mask), -100)
    train(model, loss=lambda x, y: model(ids, attention_mask=mask, labels=labels))  # eos padding bos


def eos():
    tune(lambda ids, mask: ids == 2)


def padding():
    tune(lambda ids, mask: ids < 0)


def bos():
    tune(lambda ids, mask: mask == 0, start=(1, 1))


def fine_prompt_and_padding_masked():
    tune(lambda ids, mask: (mask == 0) | (ids == 7))


def fine_causal_mask():
    predict_tokens(torch.ones(12, 12).tril().bool())


def fine_prefix_lm():
    mask = torch.ones(12, 12).tril().bool()
    mask[:6, :6] = True
    predict_tokens(mask, fused=True, prefix=5)


def fine_batch_first():
    train_on_a_loader(Recurrent(batch_first=True))


def fine_batch_norm_on_a_loader():
    train_on_a_loader(Net())


def fine_contrastive_on_a_loader():
    model = nn.Sequential(nn.Linear(8, 6), nn.Tanh(), nn.Linear(6, 6))
    train_on_a_loader(model, lambda hidden: F.cross_entropy(hidden @ hidden.T, torch.arange(7)))


def fine_hooks_fire_once():
    model = nn.Sequential(nn.Linear(8, 6), nn.Tanh(), nn.Linear(6, 6), nn.Tanh())
    model[1].register_forward_hook(lambda *given: given[2].register_hook(lambda _: TRAINED.append(0)) and None)
    train_on_a_loader(model)


def layers_in_a_list():
    model = Net()
    layers = [nn.Linear(16, 16) for _ in range(3)]
    model.body.register_forward_hook(lambda *given: layers[2](layers[1](layers[0](given[2]))))
    train(model, torch.optim.Adam(model.parameters()))  # layers_in_a_list


def mixed_in_the_first_layer():
    rnn = nn.LSTM(2, 3)
    optimizer = torch.optim.Adam(rnn.parameters())
    for (x,) in DataLoader(TensorDataset(X.view(-1, 4, 2)), 8):
        optimizer.zero_grad()
        rnn(x)[0].sum().backward()  # mixed_in_the_first_layer
        optimizer.step()


def mixed_by_a_mean():
    model = nn.Sequential(nn.Linear(8, 6), nn.Identity(), nn.Linear(6, 6))
    model[1].forward = lambda hidden: hidden - hidden.mean(0)  # mixed_by_a_mean
    train_on_a_loader(model)


def crossed_target():
    model = Net()
    train(model, loss=lambda x, y: F.mse_loss(model(x), y.flatten() + model(x)))  # crossed_target


def unshifted_under_flash_attention():
    @torch.library.custom_op("flash_attn::_flash_attn_forward", mutates_args=())
    def flash(q: torch.Tensor, causal: bool) -> torch.Tensor:
        return F.scaled_dot_product_attention(q, q, q, is_causal=causal).clone()

    flash.register_autograd(lambda _, gradient: (gradient, None))
    ids = torch.randint(50, (2, 16))
    logits = flash(nn.Embedding(50, 50)(ids), True)
    F.cross_entropy(logits.flatten(0, 1), ids.flatten()).backward()  # unshifted_under_flash_attention


def fine_sorted_samples():
    model = nn.Sequential(nn.Linear(8, 6), nn.Tanh(), nn.Linear(6, 6), nn.Linear(6, 6))
    model[1].forward = lambda x: x[x[:, 0].argsort()].tanh()
    train_on_a_loader(model)


def fine_loss_inside_the_model():
    model = nn.Sequential(nn.Linear(8, 6), nn.Linear(6, 6), nn.Identity())
    model[2].forward = lambda z: (z - z.mean(0)).square().mean()
    train_on_a_loader(model)


def fine_critic_in_eval_mode():
    actor, critic = nn.Linear(8, 8), Net()
    for_actor, for_critic = (torch.optim.Adam(each.parameters()) for each in (actor, critic))
    for x, _ in BATCHES:
        for optimizer, mode, weight in ((for_critic, True, 0), (for_actor, False, 1)):  # The critic starts late.
            optimizer.zero_grad()
            (weight * critic.train(mode)(actor(x)).mean()).backward()
            optimizer.step()


def fine_fixed_target_in_the_optimizer():
    model = nn.ModuleList([Net(), nn.Linear(8, 1)])
    train(model, loss=lambda x, y: F.mse_loss(model[0](x), model[1](x).detach()))


def fine_statistics_are_recomputed():
    train(model := Net())
    torch.optim.swa_utils.update_bn(DataLoader(X, 8), model)


def fine_sparse_gradients():
    table = nn.Embedding(8, 2, sparse=True)
    optimizer = torch.optim.SparseAdam(table.parameters())
    for _ in range(6):
        optimizer.zero_grad(set_to_none=False)
        table(torch.arange(3)).sum().backward()
        optimizer.step()


def fine_nothing_is_held():
    model = nn.Sequential(nn.Linear(8, 6), nn.Linear(6, 1))
    outputs = [weakref.ref(model(x)) for x in list(DataLoader(X, 8))]
    train_on_a_loader(model)
    torch.utils.swap_tensors(model[0].weight, nn.Parameter(torch.ones(6, 8)))
    TRAINED.append([each() for each in outputs] + [pickle.loads(pickle.dumps(torch.load)) is torch.load])


def fine_plain():
    train(Net())


def fine_frozen_body():
    model = Net()
    model.body.requires_grad_(False).eval()
    train(model)


def fine_only_the_head_is_given():
    model = Net().eval()
    train(model, torch.optim.Adam(model.head.parameters()))


def fine_body_under_no_grad():
    model = Net()
    body = torch.no_grad()(model.body)
    train(model, loss=lambda x, y: F.mse_loss(model.head(body(x)), y))


def fine_frozen_batch_norm():
    model = Net()
    model.body[1].eval()
    train(model)


def fine_unused_pooler_and_idle_expert():
    model = Net()
    model.pooler, model.expert = nn.Linear(16, 16), nn.Linear(16, 16)

    def loss(x, y):
        hidden = model.body(x)
        model.pooler(hidden).tanh()
        return F.mse_loss(model.head(hidden), y)

    train(model, loss=loss)


def fine_adapter_at_zero_with_a_warm_up():
    model, down, up = Net().requires_grad_(False), nn.Linear(8, 2, bias=False), nn.Linear(2, 1, bias=False)
    nn.init.zeros_(up.weight)
    optimizer = torch.optim.Adam([down.weight, up.weight])
    scheduler = LambdaLR(optimizer, lambda step: step / 1e6)
    train(model, optimizer, lambda x, y: F.mse_loss(model(x) + up(down(x)), y), scheduler.step)


def fine_warm_up_in_bf16():
    model = Net().bfloat16()
    optimizer = torch.optim.AdamW(model.parameters())
    scheduler = LambdaLR(optimizer, lambda step: step / 1e4)
    train(model, optimizer, lambda x, y: model(x.bfloat16()).square().mean(), scheduler.step)


def fine_scheduler_for_each_epoch():
    model = Net()
    optimizer = torch.optim.Adam(model.parameters())
    scheduler = StepLR(optimizer, 1)
    train(model, optimizer)
    scheduler.step()


def fine_teacher_with_gradients():
    model, teacher = Net(), nn.Linear(8, 1).eval()
    train(model, loss=lambda x, y: F.mse_loss(model(x), teacher(x)))


def fine_target_network():
    model, other = Net(), Net()
    target = copy.deepcopy(model)
    optimizer = torch.optim.Adam([*model.parameters(), *other.parameters()])
    train(model, optimizer, lambda x, y: F.mse_loss(model(x) + other(x), target(x)))


def fine_average_in_train_mode():
    model = Net()
    average, optimizer = copy.deepcopy(model), torch.optim.Adam(model.parameters())
    for x, _ in DataLoader(TensorDataset(X, Y), 8):
        with torch.no_grad():
            target = average(x) + model(x)
            torch._foreach_lerp_([*average.parameters()], [*model.parameters()], 0.1)
        F.mse_loss(model(x), target).backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)


def fine_accumulation():
    model = Net()
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for number, (x, y) in enumerate(BATCHES * 3, 1):
        (F.mse_loss(model(x), y) / 4).backward()
        if number % 4 == 0:
            optimizer.step()
            for parameter in model.parameters():
                parameter.grad.data.zero_()


def fine_gan():
    generator, critic = nn.Sequential(nn.Linear(8, 8), nn.Dropout()), Net()
    for_generator, for_critic = (torch.optim.Adam(each.parameters()) for each in (generator, critic))
    for x, _ in BATCHES:
        fake = generator(torch.randn_like(x))
        for_critic.zero_grad()
        (F.softplus(critic(fake.detach())) + F.softplus(-critic(x))).mean().backward()
        for_critic.step()
        for_generator.zero_grad()
        F.softplus(-critic(fake)).mean().backward()
        for_generator.step()


def fine_reentrant_checkpoint():
    model = Net()
    train(model, loss=lambda x, y: F.mse_loss(checkpoint(model, x.clone().requires_grad_(), use_reentrant=True), y))


def fine_pairwise_and_contrastive():
    model = Net()

    def loss(x, y):
        hidden = F.normalize(model.body(x))
        scores = model.head(hidden).flatten()
        pairs = (scores[:, None] - scores).abs().mean() + (scores[:, None] - y.flatten()).square().mean()
        return pairs + F.cross_entropy(hidden @ hidden.T, torch.arange(8))

    train(model, loss=loss)


def fine_new_head():
    weights = {name.replace("head", "old_head"): each for name, each in Net().state_dict().items()}
    (model := Net()).load_state_dict(weights, strict=False)
    train(model)


def fine_second_try_at_a_load():
    weights, model = Net().state_dict(), Net()
    if model.load_state_dict({f"module.{name}": each for name, each in weights.items()}, strict=False).missing_keys:
        model.load_state_dict(weights)
    train(model)


def fine_resume():
    content = torch.load(checkpoint_file())
    (model := Net()).load_state_dict(content["model"])
    optimizer = torch.optim.Adam(model.parameters())
    scheduler = StepLR(optimizer, 2)
    optimizer.load_state_dict(content["optimizer"])
    scheduler.load_state_dict(content["schedule"])
    train(model, optimizer, after=scheduler.step)


def fine_teacher_from_a_checkpoint():
    (teacher := Net().eval().requires_grad_(False)).load_state_dict(torch.load(checkpoint_file())["model"])
    model = Net()
    train(model, loss=lambda x, y: F.mse_loss(model(x), teacher(x)))


def fine_evaluation():
    train(model := Net())
    model.eval()
    with torch.no_grad():
        for x, _ in DataLoader(TensorDataset(X, Y), 8):
            model(x)
    train(model.train())


def fine_closure():
    model = Net()
    optimizer = torch.optim.LBFGS(model.parameters(), 0.01, max_iter=2)

    def closure():
        optimizer.zero_grad()
        (loss := F.mse_loss(model(X), Y)).backward()
        return loss

    for _ in range(6):
        optimizer.step(closure)


def fine_master_weights():
    model = Net().bfloat16()
    pairs = [(each, each.detach().float().requires_grad_()) for each in model.parameters()]
    optimizer = torch.optim.Adam([master for _, master in pairs], 1e-7)
    for x, _ in BATCHES:
        model.zero_grad()
        model(x.bfloat16()).square().mean().backward()
        for own, master in pairs:
            master.grad = own.grad.float()
        optimizer.step()
        for own, master in pairs:
            own.data.copy_(master)


def run_alone(name):
    if os.fork():
        return os.wait()[1]
    os.environ["RANK"] = str(sys.argv.index(name))  # The report tells the runs apart by it.
    try:
        if device := os.environ.get("DEVICE"):  # Only now, since a fork cannot use its parent's GPU.
            torch.set_default_device(device)
            X.data, Y.data = X.to(device), Y.to(device)
            BATCHES[:] = zip(X.split(8), Y.split(8), strict=True)
        globals()[name]()
        print(name, torch.rand(1).item(), TRAINED, flush=True)
    except Exception:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


if __name__ == "__main__":
    import torch._dynamo  # Or each fork's first optimizer would import it.

    sys.exit(sum(map(bool, map(run_alone, sys.argv[1:]))))
