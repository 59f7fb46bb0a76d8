"""Many models, one pass each. A line that ends in a comment is wrong in the way that the comment says."""

import torch
import torch.nn.functional as F
import transformers as tf
from torch import nn

torch.manual_seed(0)
ids = torch.randint(3, 50, (4, 12))
padding = torch.ones_like(ids)
padding[1, :5] = 0
SIZE = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}


def flat(logits, targets):
    return logits.flatten(0, 1), targets.flatten()


llama = tf.LlamaForCausalLM(tf.LlamaConfig(**SIZE))
F.cross_entropy(*flat(llama(ids, attention_mask=padding).logits, ids)).backward()  # unshifted-labels

eager = tf.LlamaForCausalLM(tf.LlamaConfig(**SIZE, attn_implementation="eager"))
eager(ids[:, :-1], attention_mask=padding[:, :-1], labels=ids[:, 1:]).loss.backward()  # double-shift

embed, lstm, head = nn.Embedding(50, 8), nn.LSTM(8, 8), nn.Linear(8, 50)
F.cross_entropy(*flat(head(lstm(embed(ids.T))[0]), ids.T)).backward()  # unshifted-labels

bert = tf.BertForMaskedLM(tf.BertConfig(**SIZE))
bert(ids, attention_mask=padding.flip(1), labels=ids).loss.backward()

t5 = tf.T5ForConditionalGeneration(tf.T5Config(**SIZE, d_ff=16, num_layers=1, decoder_start_token_id=0))
t5(ids, labels=ids).loss.backward()

embedded = torch.cat([torch.zeros(4, 1, 16), llama.get_input_embeddings()(ids)[:, :-1]], 1)
F.cross_entropy(*flat(llama(inputs_embeds=embedded).logits, ids)).backward()

F.cross_entropy(*flat(llama(ids).logits[:, 1:-1], ids[:, 2:])).backward()

two_heads = llama(ids, labels=ids)
(two_heads.loss + F.cross_entropy(*flat(two_heads.logits[:, :-2], ids[:, 2:]))).backward()
