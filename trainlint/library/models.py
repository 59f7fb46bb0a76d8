"""Model families and the conventions of transformers, as of its release 5.27."""

import re

from trainlint.library.sdpa_families import LOOKALIKES_WITH_SDPA, WITHOUT_SDPA
from trainlint.source.words import words

LOADING_METHODS = ("from_pretrained", "from_config", "_from_config")
MODEL_CLASS = re.compile(r"transformers\.(?:AutoModel\w*|\w+(?:Model|For[A-Z]\w+))")

FP16_UNSAFE_FAMILY = re.compile(
    r"(?<![a-z])(long[-_]?t5|flan[-_]?t5|umt5|mt5|byt5|t5|ul2)(?![0-9]|gemma)", re.IGNORECASE
)
"""Pretrained in bf16, with activations beyond fp16's range. Matches class and checkpoint names."""


def has_sdpa(name: str) -> bool:
    """For a class or a checkpoint, by the longest family that its words spell. Any other is taken to have it."""
    last = re.sub(r"(?:For[A-Z]\w*|(?:LMHead|Encoder)?Model|Config)(?:\.\w+)?$", "", name).rpartition("/")[2]
    parts = re.findall(r"[a-z0-9]+", last.lower().removeprefix("transformers."))
    spelled = ("".join(parts[start:end]) for end in range(len(parts) + 1) for start in range(end))
    families = [each for each in spelled if each in WITHOUT_SDPA or each in LOOKALIKES_WITH_SDPA]
    return max(families, key=len, default="") not in WITHOUT_SDPA


CAUSAL_CLASS = re.compile(r"CausalLM|GPT\w*LMHead")
NOT_NEXT_TOKEN_CLASS = re.compile(r"Masked|MLM|Classif|Seq2Seq|ConditionalGeneration|PreTraining|CTC")
NOT_NEXT_TOKEN_PARAMETERS = words(
    "decoder_input_ids decoder_inputs_embeds target_mapping perm_mask masked_lm_labels masked_positions"
)
"""A `forward` that takes one of these does not predict the next of its own input tokens."""
CAUSAL_MASK_BUILDERS = words("tril triu generate_square_subsequent_mask create_causal_mask")
CAUSAL_WITHOUT_SHIFT = re.compile(
    r"(?:Bart|MBart|PLBart|Marian|Pegasus|BigBirdPegasus|Blenderbot|BlenderbotSmall|Mvp|TrOCR|Whisper|CpmAnt)ForCausalLM"
)
"""Every other causal class shifts the labels that it is given."""
SHIFTING_LOSS_CLASS = re.compile(r"ForCausalLM|LMHeadModel|ForConditionalGeneration|EncoderDecoderModel")
"""Their `loss_function` is the causal one."""
NEW_HEAD_CLASS = re.compile(r"For(?:Sequence|Token)Classification|ForQuestionAnswering|ForMultipleChoice")
"""Loading a base checkpoint into one of these draws new weights for the head."""


PEFT_CLASS = re.compile(r"^(?:Auto)?Peft\w*Model")
ADD_ADAPTERS = words("get_peft_model add_adapter PeftModel LoraConfig")


def loads_pretrained(callee: str) -> bool:
    owner, _, method = callee.rpartition(".")
    return method == "from_pretrained" and MODEL_CLASS.fullmatch(owner) is not None


CHAT_TEMPLATE = "apply_chat_template"
TOKENIZES = re.compile(r"tokenizer|^tok$|processing_class", re.IGNORECASE)
CHECKPOINT_OPTIONS = ("model_name_or_path", "model_name", "base_model", "model_id")
DOUBLES_BOS = re.compile(r"llama|gemma|mistral|mixtral|deepseek", re.IGNORECASE)
"""Their chat templates write the BOS token."""
ADDS_NO_BOS = re.compile(r"qwen|phi-?[34]|smollm|tinyllama", re.IGNORECASE)
"""Their templates write none, or their tokenizers add none."""
ASKS_FOR_AN_ANSWER = "add_generation_prompt"
"""The keyword with which a chat template ends where the answer starts."""
ENTERS_THE_REGISTRY, BUILDS_FROM_THE_REGISTRY = "register_model", "create_model"
"""Those of timm."""
BASE_CLASS = "PreTrainedModel"
"""Of every model of transformers."""
