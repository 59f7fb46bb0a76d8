"""What people call things. Names are weak evidence, best used to narrow a finding down or to silence it."""

import re


def _any_case(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


MASK = _any_case(r"mask|pad|valid")
PADDING_MASK = _any_case(r"pad|(?:attention|input|key|src|seq|token|context)_?mask|^mask$")
NEVER_EMPTY_MASK = _any_case(r"att(?:ention|n)_?mask|input_mask|pad")
"""Every sequence has at least one token."""
IGNORED_LABEL = _any_case(r"ignore|label_pad")
EPSILON = _any_case(r"eps")
LOG_PROBABILITY = _any_case(r"log_?(?:prob|p(?:s|$|_)|softmax|lik)|lprob")
PROBABILITY = _any_case(r"^(?!.*log).*prob(?:s|abilit\w+)?$")
VARIANCE = _any_case(r"(?<!log)(?<!log_)(?:^|_)var(?:iance)?$")
MAXIMUM = _any_case(r"max|lse|logsumexp")
POSITIONS = _any_case(r"(?:^|_)pos(?:ition)?s?(?:_|$)")
LOSS = _any_case(r"loss|penalty|reg(?:ulari[sz]|_|$)")
TEXT = _any_case(r"text|word|char|name|line|corpus|sentence")
EVALUATION = _any_case(r"(?<![a-z])(?:val(?:id\w*)?|test\w*|eval\w*|dev)(?![a-z])")
ACCUMULATION = _any_case(r"accum|micro|acc_|_acc\b")
RANK = _any_case(r"rank|process_index|world")

MODEL = _any_case(r"model|net")
OPTIMIZER = _any_case(r"optim|(?:^|_)opt(?:_|$|[A-Z\d]$)")
SCHEDULER = _any_case(r"sched|(?:^|_)sch$")
SCALER = _any_case(r"scaler")

NOT_MODEL_CLASS = re.compile(
    r"Process|Schedul|Pipeline|Optimizer|Tokeniz|Metric|Meter|Dataset|Extractor|Collator|Sampler|Tracker|Matcher"
    r"|Callback|Transform(?!er)|Guid|Step$|Mixin$|Cache"
)
NOT_MODEL_FUNCTION = _any_case(
    r"^_*(?:init|reset|test|plot|visuali|draw|generate|sample|predict|infer|convert|merge|load|save|export|update)"
    r"|p(?:re|ost)_?process|metric|accuracy|_init(?:_|$)|eval"
)
NOT_MODEL_FILE = _any_case(
    r"processing|process[eo]|schedul|pipeline|extraction|(?:^| )optim(?:izers?)?\b"
    r"|metric|convert|generation|export|visual|(?: |_)test_|_test\.|^tests? "
)
"""Code of these names handles data, weights or samples: not in half precision, and not under autograd."""
STATISTIC = _any_case(r"frac|ratio|acc(?:uracy)?\b|metric|stat|approx|^mean_|entropy")
"""What is computed for the log, where a NaN does no harm."""
