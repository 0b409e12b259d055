"""SetFit's side of `setfit_peer.py`: JSON on stdin and stdout, in an environment of its own."""

import json
import sys
import tempfile
import time
from contextlib import redirect_stdout

from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments

given = json.load(sys.stdin)
with redirect_stdout(sys.stderr), tempfile.TemporaryDirectory() as folder:
    model = SetFitModel.from_pretrained("sentence-transformers/all-mpnet-base-v2")
    arguments = TrainingArguments(output_dir=folder, save_strategy="no", report_to="none")
    started = time.process_time()
    Trainer(model, arguments, train_dataset=Dataset.from_dict(given["train"])).train()
    seconds = time.process_time() - started
    fired = [bool(label) for label in model.predict(given["test"])]
json.dump({"seconds": seconds, "fired": fired}, sys.stdout)
