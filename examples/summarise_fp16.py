"""Fine-tunes LongT5 in fp16, which its activations overflow."""

from datasets import load_from_disk
from transformers import AutoModelForSeq2SeqLM, Seq2SeqTrainer, Seq2SeqTrainingArguments

if __name__ == "__main__":
    model = AutoModelForSeq2SeqLM.from_pretrained("google/long-t5-local-base")
    settings = Seq2SeqTrainingArguments("out", fp16=True)
    Seq2SeqTrainer(model, settings, train_dataset=load_from_disk("reports")).train()
