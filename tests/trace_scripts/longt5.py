import torch
from transformers import LongT5Config, LongT5ForConditionalGeneration

torch.manual_seed(0)
config = LongT5Config(
    vocab_size=64, d_model=16, d_kv=8, d_ff=32, num_layers=1, num_heads=2, local_radius=3, decoder_start_token_id=0
)
model = LongT5ForConditionalGeneration(config).half()
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
ids = torch.randint(2, 64, (2, 16))
mask = torch.ones_like(ids)
mask[1, 8:] = 0
for _ in range(3):
    model(input_ids=ids, attention_mask=mask, labels=ids[:, :8].contiguous()).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
