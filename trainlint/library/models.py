"""Model families and the conventions of transformers, as of its release 5.27."""

import re

from trainlint.source.words import words

LOADING_METHODS = ("from_pretrained", "from_config", "_from_config")
MODEL_CLASS = re.compile(r"transformers\.(?:AutoModel\w*|\w+(?:Model|For[A-Z]\w+))")

FP16_UNSAFE_FAMILY = re.compile(
    r"(?<![a-z])(long[-_]?t5|flan[-_]?t5|umt5|mt5|byt5|t5|ul2)(?![0-9]|gemma)", re.IGNORECASE
)
"""Pretrained in bf16, with activations beyond fp16's range. Matches class and checkpoint names."""

NO_SDPA_FAMILY = re.compile(
    r"long[-_]?t5|bloom|(?<![a-z])mpt|deberta|xlnet|mamba|rwkv|resnet|convnext|efficientnet|mobilenet|regnet"
    r"|gpt[-_]?neo(?!x)|longformer|big[-_]?bird|switch[-_]?(?:transformers|base|large)|(?<![a-z])led(?![a-z])",
    re.IGNORECASE,
)
"""Every other family is taken to default to SDPA."""

CAUSAL_CLASS = re.compile(r"CausalLM|GPT\w*LMHead")
NOT_NEXT_TOKEN_CLASS = re.compile(r"Masked|MLM|Classif|Seq2Seq|ConditionalGeneration|PreTraining|CTC")
NOT_NEXT_TOKEN_PARAMETERS = words(
    "decoder_input_ids decoder_inputs_embeds target_mapping perm_mask masked_lm_labels masked_positions"
)
"""A `forward` that takes one of these does not predict the next of its own input tokens."""
CAUSAL_MASK_BUILDERS = words("tril triu generate_square_subsequent_mask create_causal_mask")
VOCABULARY_NAME = re.compile(r"vocab|lm_head|n_?tokens?\b|num_tokens", re.IGNORECASE)
CAUSAL_WITHOUT_SHIFT = re.compile(
    r"(?:Bart|MBart|PLBart|Marian|Pegasus|BigBirdPegasus|Blenderbot|BlenderbotSmall|Mvp|TrOCR|Whisper|CpmAnt)ForCausalLM"
)
"""Every other causal class shifts the labels that it is given."""
SHIFTING_LOSS_CLASS = re.compile(r"ForCausalLM|LMHeadModel|ForConditionalGeneration|EncoderDecoderModel")
"""Their `loss_function` is the causal one."""
NEW_HEAD_CLASS = re.compile(r"For(?:Sequence|Token)Classification|ForQuestionAnswering|ForMultipleChoice")
"""Loading a base checkpoint into one of these draws new weights for the head."""
