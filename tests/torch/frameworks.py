"""Hugging Face's Trainer, accelerate and tensor parallelism, as their own manuals use them.

Nothing here knows of allmesh. Rank 0 prints the results as JSON.
"""

import json
import sys
import tempfile

import torch
from accelerate import Accelerator
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    LlamaConfig,
    Trainer,
    TrainingArguments,
    set_seed,
)


def small_model_and_data():
    set_seed(0)
    sizes = {"hidden_size": 48, "intermediate_size": 96, "num_attention_heads": 3}
    config = LlamaConfig(vocab_size=99, num_hidden_layers=2, **sizes)
    rows = torch.randint(99, (36, 16))
    data = [{"input_ids": row, "labels": row} for row in rows]
    return AutoModelForCausalLM.from_config(config), data


def with_trainer():
    model, data = small_model_and_data()
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder,
            use_cpu=True,
            ddp_backend="gloo",
            max_steps=6,
            learning_rate=0.01,
            per_device_train_batch_size=2,
            save_strategy="no",
            disable_tqdm=True,
        )
        trainer = Trainer(model, arguments, train_dataset=data, eval_dataset=data)
        return [trainer.train().training_loss, trainer.evaluate()["eval_loss"]]


def with_accelerate(accelerator):
    model, data = small_model_and_data()
    optimizer = torch.optim.SGD(model.parameters(), 0.5)
    batches = torch.utils.data.DataLoader(data, 2)
    model, optimizer, batches = accelerator.prepare(model, optimizer, batches)
    losses = []
    for batch in batches:
        loss = model(**batch).loss
        accelerator.backward(loss)
        optimizer.step()
        optimizer.zero_grad()
        losses += accelerator.gather(loss.detach()).tolist()
    return losses


def with_tensor_parallelism(name):
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name, tp_plan="auto", dtype=torch.float32)
    prompt = tokenizer("The three laws of motion are", return_tensors="pt")
    return tokenizer.decode(model.generate(**prompt, max_new_tokens=12, do_sample=False)[0])


def main():
    results = {"trainer": with_trainer()}
    accelerator = Accelerator(cpu=True)
    results["accelerate"] = with_accelerate(accelerator)
    results["text"] = with_tensor_parallelism(sys.argv[1])
    accelerator.print(json.dumps(results))
    accelerator.end_training()


if __name__ == "__main__":
    main()
