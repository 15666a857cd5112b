"""TL105, TL106 and TL305, in Lightning, torchmetrics and transformers."""

import os
from tempfile import TemporaryDirectory

os.environ["HF_HUB_OFFLINE"] = "1"

import accelerate
import lightning
import torch
import torchmetrics
import transformers
from lightning.pytorch.loggers import CSVLogger
from pairs import DEVICE, after, before
from torch import Tensor, nn
from torch.utils.data import DataLoader
from transformers import TrainingArguments

STEPS = 1  # A trainer takes its own.
FOLDER = TemporaryDirectory()
QUIET = {"output_dir": FOLDER.name, "report_to": [], "save_strategy": "no", "disable_tqdm": True, "max_steps": 2}
BARE = {"logger": False, "enable_checkpointing": False, "enable_model_summary": False, "accelerator": DEVICE}


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Linear(4, 1)

    def forward(self, features):
        return {"loss": self.net(features).sum()}

    def training_step(self, batch):
        return self.net(batch).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())

    def train_dataloader(self):
        return DataLoader(torch.ones(4, 4), pin_memory=True)


def fit(model):
    lightning.Trainer(max_epochs=1, **BARE).fit(model)


def train(arguments):
    transformers.Trainer(Model(), arguments, train_dataset=[{"features": torch.ones(4)}]).train()


@before("TL106", "Give the metric `validate_args=False`")
def labels_checked(x: Tensor, ids: Tensor):
    return torchmetrics.functional.accuracy(x.argmax(1), ids, task="multiclass", num_classes=4)


@after
def labels_trusted(x: Tensor, ids: Tensor):
    return torchmetrics.functional.accuracy(x.argmax(1), ids, task="multiclass", num_classes=4, validate_args=False)


@before("TL106", "Log a tensor that is on the GPU, or log every n steps")
def number_logged():
    fit(LogsNumber())


class LogsNumber(Model):
    def training_step(self, batch):
        self.log("size", float(len(batch)))
        return self.net(batch).sum()


@after
def tensor_logged():
    fit(LogsTensor())


class LogsTensor(Model):
    def training_step(self, batch):
        self.log("size", batch.new_full((), len(batch)))
        return self.net(batch).sum()


@after
def number_logged_seldom():
    fit(LogsSeldom())


class LogsSeldom(Model):
    def training_step(self, batch):
        if self.global_step % 100 == 0:
            self.log("size", float(len(batch)))
        return self.net(batch).sum()


@before("TL106", "Leave out `prog_bar=True`")
def shown():
    fit(ShowsLoss())


class ShowsLoss(Model):
    def training_step(self, batch):
        self.log("loss", loss := self.net(batch).sum(), prog_bar=True)
        return loss


@after
def not_shown():
    fit(LogsLoss())


class LogsLoss(Model):
    def training_step(self, batch):
        self.log("loss", loss := self.net(batch).sum())
        return loss


@before("TL305", "Leave it out, unless the data changes", "worker_restarts")
def reloaded():
    lightning.Trainer(max_epochs=2, reload_dataloaders_every_n_epochs=1, **BARE).fit(HasWorkers())


class HasWorkers(Model):
    def train_dataloader(self):
        return DataLoader(torch.ones(1, 4), pin_memory=True, num_workers=1, persistent_workers=True)


@after
def not_reloaded():
    lightning.Trainer(max_epochs=2, **BARE).fit(HasWorkers())


@before("TL105", "Leave it out, or make it hundreds of steps", "cleanups")
def emptied_each_step():
    train(TrainingArguments(torch_empty_cache_steps=1, **QUIET))


@after
def never_emptied():
    train(TrainingArguments(**QUIET))


@after
def seldom_emptied():
    train(TrainingArguments(torch_empty_cache_steps=200, **QUIET))


@before("TL305", "Leave it out, so that batches are pinned", "unpinned_batches")
def pageable():
    train(TrainingArguments(dataloader_pin_memory=False, **QUIET))


@after
def pinned():
    train(TrainingArguments(**QUIET))


@before("TL305", "Give it some workers", "inline_batches")
def no_workers():
    train(TrainingArguments(dataloader_num_workers=0, **QUIET))


@after
def workers():
    train(TrainingArguments(dataloader_num_workers=1, **QUIET))


@before("TL305", "Make it True, if there are workers", "worker_restarts")
def restarted():
    train(TrainingArguments(dataloader_num_workers=1, dataloader_persistent_workers=False, **QUIET))


@after
def persistent():
    train(TrainingArguments(dataloader_num_workers=1, dataloader_persistent_workers=True, **QUIET))


@before("report", "Leave out `prog_bar=True` in each")
def shown_by_trainer():
    lightning.Trainer(max_epochs=1, **BARE).fit(ShowsLoss())


@after
def hidden_by_trainer():
    fit(LogsLoss())


@before("report", "Raise `log_every_n_steps`")
def each_step_logged():
    lightning.Trainer(max_epochs=1, log_every_n_steps=1, **BARE | {"logger": CSVLogger(FOLDER.name)}).fit(LogsLoss())


@after
def few_steps_logged():
    lightning.Trainer(max_epochs=1, log_every_n_steps=4, **BARE | {"logger": CSVLogger(FOLDER.name)}).fit(LogsLoss())


@before("report", "Set `logging_nan_inf_filter=False`")
def losses_filtered():
    train(TrainingArguments(**QUIET))


@after
def losses_not_filtered():
    train(TrainingArguments(logging_nan_inf_filter=False, **QUIET))


@before("report", "Raise `logging_steps`")
def each_loss_logged():
    train(TrainingArguments(logging_steps=1, **QUIET))


@after
def few_losses_logged():
    train(TrainingArguments(logging_steps=2, **QUIET))


@before("report", "Set `non_blocking=True` in Accelerate's")
def batches_moved():
    return list(accelerate.Accelerator().prepare(DataLoader(torch.ones(4, 4))))


@after
def batches_sent():
    options = accelerate.DataLoaderConfiguration(non_blocking=True)
    return list(accelerate.Accelerator(dataloader_config=options).prepare(DataLoader(torch.ones(4, 4))))


@before("report", "in a Trainer's `accelerator_config`")
def inputs_moved():
    train(TrainingArguments(**QUIET))


@after
def inputs_sent():
    train(TrainingArguments(accelerator_config={"non_blocking": True}, **QUIET))


@before("TL106", 'nan_strategy="disable"')
def nan_sought(v: Tensor):
    mean = torchmetrics.MeanMetric().to(DEVICE)
    mean.update(v)
    return mean.compute()


@after
def nan_let_through(v: Tensor):
    mean = torchmetrics.MeanMetric(nan_strategy="disable").to(DEVICE)
    mean.update(v)
    return mean.compute()


@before("TL106", "and the weights yourself")
def weighted_by_metric(v: Tensor):
    mean = torchmetrics.MeanMetric().to(DEVICE)
    mean.update(v, v.abs())
    return mean.compute()


@after
def weighted_by_hand(v: Tensor):
    return (v.detach() * v.abs()).sum() / v.abs().sum()
