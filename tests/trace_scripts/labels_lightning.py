"""A causal model under Lightning, which trusts the labels in a file."""

import lightning
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(50, 16)
        self.layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
        self.head = nn.Linear(16, 50)

    def training_step(self, batch):
        tokens, targets = batch
        mask = nn.Transformer.generate_square_subsequent_mask(tokens.shape[1])
        logits = self.head(self.layer(self.embed(tokens), mask))
        return F.cross_entropy(logits.flatten(0, 1), targets.flatten())  # the loss

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())


lightning.seed_everything(0)
trainer = lightning.Trainer(max_epochs=100, accelerator="cpu", logger=False, enable_progress_bar=False)
trainer.fit(Model(), DataLoader(TensorDataset(*torch.load("data.pt")), batch_size=4))
