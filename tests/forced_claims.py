"""Raises a claim on code that no rule need have flagged, as a rule that missed the cure would."""

from dataclasses import dataclass

from trainlint import api
from trainlint.source.workspace import Workspace

HEAD = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n\n"


@dataclass
class Kind:
    """Code over `{x}`, and what that has to be for the code to be right."""

    code: str
    claim: object
    cure: str
    odd_cure: str
    """In a spelling that no rule knows."""


def last(scope, name):
    found = (api.operation_at(value) for value in reversed(scope.values))
    return next(each for each in found if each and each.name == name)


def unstable(inner, form, outer="log"):
    return lambda scope: api.Unstable(last(scope, outer).value, last(scope, inner).input, form)


def singular(name):
    return lambda scope: api.Singular(last(scope, name).value, (last(scope, name).input,))


def in_half(result, inner):
    return lambda scope: api.LosesPrecision(last(scope, result).value, last(scope, inner).input)


def empty_mean(scope):
    division = last(scope, "div")
    return api.Singular(division.value, (division.input, division["other"]))


def overflow(name):
    def claim(scope):
        fill = api.fill_of(last(scope, name), 1e5)
        return api.Overflows(fill, api.path_to_softmax(fill, []))

    return claim


def collides(scope):
    return api.Collides(last(scope, "arange").value, last(scope, "arange").value)


BOUNDED = "{x}.clamp(-4, 4)", "F.softsign({x})"
UPCAST = "{x}.float()", "{x}.to(torch.promote_types({x}.dtype, torch.float32))"
SHIFTED = "({x} - {x}.amax(-1, keepdim=True))", "({x} - {x}.sort(-1).values[..., -1:])"
POSITIVE = "{x}.clamp(min=0.01)", "(F.elu({x}) + 1.01)"
KINDS = {
    "log of a sigmoid": Kind(
        "torch.sigmoid({x}).log()", unstable("sigmoid", "torch.nn.functional.logsigmoid(x)"), *BOUNDED
    ),
    "log of a softmax": Kind("{x}.softmax(1).log()", unstable("softmax", "x.log_softmax(-1)"), *BOUNDED),
    "log of a sum": Kind("{x}.exp().sum(-1).log()", unstable("exp", "x.logsumexp(-1, True)"), *SHIFTED),
    "softplus": Kind("(1 + {x}.exp()).log()", unstable("exp", "torch.nn.functional.softplus(x)"), *BOUNDED),
    "softmax": Kind("(e := {x}.exp()) / e.sum(-1, keepdim=True)", in_half("div", "exp"), *SHIFTED),
    "root": Kind("{x}.sqrt()", singular("sqrt"), *POSITIVE),
    "logarithm": Kind("{x}.log()", singular("log"), *POSITIVE),
    "arc cosine": Kind("{x}.acos()", singular("acos"), "{x}.clamp(-0.9, 0.9)", "(F.hardsigmoid({x}) * 0.9)"),
    "empty mask": Kind("(y * (w := {x}).abs()).sum() / w.abs().sum()", empty_mean, *POSITIVE),
    "norm": Kind("(h := {x}) * (h.pow(2).mean(-1, keepdim=True) + 0.01).rsqrt()", in_half("mul", "pow"), *UPCAST),
    "epsilon": Kind("F.normalize({x}, dim=-1)", in_half("normalize", "normalize"), *POSITIVE),
    "mask that raises": Kind("{x}.masked_fill(mask, -1e9).softmax(-1)", overflow("masked_fill"), *UPCAST),
    "mask that is silent": Kind("torch.where(mask, {x}, -1e9).softmax(-1)", overflow("where"), *UPCAST),
    "positions": Kind("torch.arange(4096, dtype={x}.dtype).sin()", collides, *UPCAST),
}


def claim_in(path, kind):
    """On the last function of the file, or the last method of its last class."""
    *_, found = api.Project(Workspace()).open(str(path)).parts
    return KINDS[kind].claim(found.scope)
