"""Loops whose steps are hard to count. Each runs in a fork, as a rank to be stopped, and logs its whole steps."""

import os

import torch
from torch import nn
from torch.autograd import grad
from torch.func import functional_call


def in_place(model, x):
    while True:
        gradients = grad(model(x).square().sum(), list(model.parameters()))
        with torch.no_grad():
            torch._foreach_add_(list(model.parameters()), gradients, alpha=-0.01)
        yield


def through_data_with_a_penalty_and_an_attack(model, x):
    for _ in range(9):  # Saliency maps, before training.
        grad(model(x.requires_grad_()).sum(), x)
    torch.autograd.functional.jacobian(model, x, vectorize=True)
    with torch._subclasses.FakeTensorMode():
        grad(fake := torch.ones(1, requires_grad=True), fake)
    while True:
        delta = torch.zeros_like(x, requires_grad=True)
        for _ in range(5):
            delta.data += 0.1 * grad(model(x + delta).sum(), delta)[0].sign()
        [slope] = grad(model(x).sum(), x, create_graph=True)
        loss = model(x + delta.detach()).square().sum() + slope.square().sum()
        for weight, gradient in zip(model.parameters(), grad(loss, list(model.parameters())), strict=True):
            weight.data -= 0.01 * gradient
        yield


def with_an_inner_loop(model, x):
    while True:
        fast = model.weight
        for _ in range(5):
            fast = fast - 0.1 * grad((x @ fast.T).square().sum(), fast, create_graph=True)[0]
        model.weight.data.sub_(grad((x @ fast.T).sum(), model.weight)[0], alpha=0.01)
        yield


def into_copies(model, x):
    weight = torch.ones(2, requires_grad=True)
    while True:
        weight = (0.99 * weight - 0.01 * grad((x @ weight).square().sum(), weight)[0]).detach().requires_grad_()
        yield


def with_torch_func(model, x):
    weights = {name: each.detach() for name, each in model.named_parameters()}
    while True:
        gradients = torch.func.grad(lambda weights: functional_call(model, weights, x).square().sum())(weights)
        weights = {name: each - 0.01 * gradients[name] for name, each in weights.items()}
        yield


def after_passes_that_prepare(model, x):
    for _ in range(9):
        model(x).sum().backward()
    optimizer = torch.optim.SGD(model.parameters())
    while True:
        optimizer.zero_grad()
        model(x).sum().backward()
        optimizer.step()
        yield


def into_projected_copies(model, x):
    weight = torch.tensor([0.2, 0.8], requires_grad=True)
    while True:
        weight = (weight.sqrt() - grad((x @ weight).sum(), weight)[0]).softmax(0).detach().requires_grad_()
        yield


def by_way_of_a_list(model, x):
    weight = torch.ones(2, requires_grad=True)
    while True:
        weight = torch.tensor((weight - grad((x @ weight).sum(), weight)[0]).tolist(), requires_grad=True)
        yield


def through_numpy(model, x):
    while True:
        model(x).sum().backward()
        model.weight.data.numpy()[...] -= 0.01 * model.weight.grad.numpy()
        yield


def with_experts_that_take_turns(model, x):
    experts = [nn.Linear(2, 2) for _ in range(5)]
    while True:
        total = sum(grad(expert(model(x)).sum(), model.weight)[0] for expert in experts)
        model.weight.data = model.weight.data - 0.01 * total
        yield


def with_two_models_that_take_turns(model, x):
    critic = nn.Linear(2, 1)
    while True:
        for trained in (critic, model):
            trained.weight.data -= 0.01 * grad(critic(model(x)).sum(), trained.weight)[0]
        yield


def inner_updates_under_an_optimizer(model, x):
    optimizer = torch.optim.SGD(model.parameters())
    while True:
        for _ in range(30):
            model.weight.data -= 0.01 * grad(model(x).square().sum(), model.weight)[0]
        for _ in range(40):
            model.bias.data.clamp_(-1, 1)
            model(x).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        yield


LOOPS = [each for each in globals().values() if getattr(each, "__module__", None) == "__main__"]
os.environ["LOCAL_WORLD_SIZE"] = str(len(LOOPS))
torch._dynamo.reset()  # Imported once, for all forks.
for loop in LOOPS:
    if not os.fork():
        with open(loop.__name__, "w") as log:
            for step, _ in zip(range(1, 99), loop(nn.Linear(2, 2), torch.ones(3, 2)), strict=False):
                print(step, file=log)
        os._exit(0)
os.wait()
