"""Trains a tiny, randomly initialised GPT-2 with the transformers Trainer, and then generates from it."""

import tempfile

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments, set_seed


class Tokens(torch.utils.data.Dataset):
    def __init__(self):
        self.rows = torch.randint(1, 50, (48, 12))

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        row = self.rows[index]
        return {"input_ids": row, "attention_mask": torch.ones_like(row), "labels": row}


class AccuracyTrainer(Trainer):
    def __init__(self, **options):
        super().__init__(**options)
        self.accuracies = []

    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        outputs = model(**inputs)
        predicted = outputs.logits[:, :-1].argmax(-1)
        self.accuracies.append((predicted == inputs["labels"][:, 1:]).float().mean().item())
        return (outputs.loss, outputs) if return_outputs else outputs.loss


def main():
    set_seed(0)
    config = GPT2Config(vocab_size=50, n_positions=32, n_embd=16, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0)
    model = GPT2LMHeadModel(config)
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder, per_device_train_batch_size=4, num_train_epochs=1, logging_steps=4, report_to=[], disable_tqdm=True
        )
        trainer = AccuracyTrainer(model=model, args=arguments, train_dataset=Tokens())
        trainer.train()
    for entry in trainer.state.log_history:
        print("result", entry.get("loss", entry.get("train_loss")))
    prompt = torch.ones(1, 4, dtype=torch.long, device=model.device)
    print("result", model.eval().generate(prompt, max_new_tokens=4, pad_token_id=0).tolist())


if __name__ == "__main__":
    main()
