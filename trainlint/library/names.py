"""The one table of telling names: of a parameter, a field, a function, a key or a module's variable.

They are the last resort, for a meaning that code cannot show, and never overrule what it does show.
"""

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
LOSS_VALUE = _any_case(r"(?:^|_)loss(?:es)?(?:_tensor|_values?)?$")
TEXT = _any_case(r"text|word|char|name|line|corpus|sentence")
EVALUATION = _any_case(r"(?<![a-z])(?:val(?:id\w*)?|test\w*|eval\w*|dev)(?![a-z])")
VALIDATION = _any_case(r"(?<![a-z])(?:val|valid|validation|validate|test|dev)(?:_?(?:data)?_?loaders?)?(?![a-z])")
"""What is named `eval` may only give features, or a metric on the training set."""
VALIDATION_DATA = _any_case(rf"{VALIDATION.pattern}|^eval_dataset$")
TRAINING = _any_case(r"train")
ACCUMULATION = _any_case(r"accum|micro|acc_|_acc\b|update_freq")
RANK = _any_case(r"rank|process_index|world")
MAIN_RANK = _any_case(
    r"^_?is_?(?:global_|local_)?(?:master|main|primary|chief|rank_?(?:0|zero))(?:_(?:process|rank|node))?$|^(?:master|main)_process$"
)
TELLS_RANKS_APART = _any_case(
    r"(?:^|_)rank(?:_?0|_zero\w*)?$|process_(?:index|zero)$|^gpu_id$|^_?is_(?:\w+_)?(?:master|main|primary|chief|zero)|(?:master|main)_process$"
)
SEVERAL_PROCESSES = _any_case(r"dist(?:ributed)?(?:_|$)|ddp|is_initialized|world_size|num_processes|multi_?gpu")
WORLD_SIZE = _any_case(r"^(?:get_)?world_size$|^num_processes$")
GROUP = _any_case(r"group|(?:^|_)pg$")
ACCELERATOR = _any_case(r"accelerator")
LAST_MICRO_BATCH = _any_case(r"sync|accum|boundary|update|last|should_step|do_step")
EPOCHS = _any_case(r"^(?:n|num|max|total|nb?)?_?(?:train_)?epochs$|^(?:n|num|max|total)_?epoch$")
PROGRESS = _any_case(r"optim|^opt$|epoch|(?:^|_)(?:step|iter)|resume")
LOADER = _any_case(r"loader")

TRAINING_OPTION = _any_case(
    r"(?:^|_)(?:lr|wd|seed|ema|betas?|epochs?|amp|fp16|bf16)(?:_|$)|learning_rate|decay|momentum|warm_?up|clip_?(?:grad|norm)"
    r"|grad_?(?:clip|norm)|dropout|accum|schedul|optim|batch_size|smoothing|nesterov"
)
OPTIONS = _any_case(r"^(?:\w*args|opts?|options|flags|config|cfg|h?params)$")

MODEL = _any_case(r"model|net")
OPTIMIZER = _any_case(r"optim|(?:^|_)opt(?:_|$|[A-Z\d]$)")
SCHEDULER = _any_case(r"sched|(?:^|_)sch$")
SCALER = _any_case(r"scaler")

NOT_MODEL_FUNCTION = _any_case(
    r"^_*(?:init|reset|test|plot|visuali|draw|generate|sample|predict|infer|convert|merge|load|save|export|update)"
    r"|p(?:re|ost)_?process|metric|accuracy|_init(?:_|$)|eval"
)
"""Functions of these names handle data, weights or samples, unless the model is seen to call them."""
STATISTIC = _any_case(r"frac|ratio|acc(?:uracy)?\b|metric|stat|approx|^mean_|entropy")
"""What is computed for the log, where a NaN does no harm."""


UPCAST_FLAG = re.compile(r"fp32|float32|upcast")
HALF_FLAG = re.compile(r"(?:^|_)(?:fp16|float16|half)(?:_|$)")
DEVICE = _any_case(r"device")
DTYPE = _any_case(r"type")
CHANNELS = _any_case(r"dim|band|feat(?!_shape)|freq|half|chan|height|width")
UNSHIFTED = _any_case(r"labels")
"""By the custom of transformers. What is called `targets` usually comes shifted."""
PROMPT = _any_case(r"prompt|prefix|context|question|source")
TIME_PATTERN = _any_case(r"tri[lu]|causal|arange|topk|eye|future")
CAUSAL_OPTION = _any_case(r"causal|decoder")
REWRITES_TOKENS = _any_case(r"shift|mask|corrupt|nois|pad|prepare|roll|augment")
SHIFTS_RIGHT = _any_case(r"shift_(?:tokens_)?right")
TOKENIZER = _any_case(r"tokenizer")
A_TOKENIZER = _any_case(r"(?:^|_)tokenizer$|^tok$|^processing_class$")
PAD_ID = _any_case(r"(?<!label_)pad")
VOCABULARY = _any_case(r"vocab|lm_head|n_?tokens?\b|num_tokens")
TRAINING_FLAG = _any_case(r"train|deterministic")
SETS_THE_MODE = _any_case(r"(?:^|_)(?:train|eval|mode)$")
RESCALES_GRADIENTS = _any_case(r"scale_grad|div_|multiply_grads|mul_")
SEEDING = _any_case(r"seed|determinis|reproduc|rng_state")
LABEL_OF_A_RUN = _any_case(r"port|name|dir|path|_id\b|color|seed")
SHARDING = _any_case(r"worker_info|worker_id|shard|split_by")
EXPECTS_AN_ERROR = _any_case(r"raises")
FABRIC = _any_case(r"fabric")


SETTINGS = re.compile(r"^(?:self|ctx|config|cfg|args|opt|hparams)$")


LOSS_SCALE = _any_case(r"scale")


ATTENTION = _any_case(r"att(?:entio)?n|sdpa")


SHIFTS = _any_case(r"shift|roll")
