"""This example trains sentilab's Transformer on IMDB in a plain PyTorch loop.

It takes a minute on a laptop.
"""

import torch
from torch.utils.data import DataLoader

from sentilab.config import Config, DataConfig, ModelConfig
from sentilab.data.batches import TextDataset, collate
from sentilab.data.imdb import load_imdb
from sentilab.data.tokenizing import tokenize_rows
from sentilab.data.vocabulary import build_tokenizer
from sentilab.model import SequenceClassifier, Transformer

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"

imdb = load_imdb()
tokenizer = build_tokenizer(Config(data=DataConfig(max_length=128, truncation="ends")), [])
train, test = (TextDataset(tokenize_rows(tokenizer, rows)) for rows in (imdb.train, imdb.test))
train_loader = DataLoader(train, batch_size=32, shuffle=True, collate_fn=collate)
test_loader = DataLoader(test, batch_size=64, collate_fn=collate)

config = ModelConfig(
    d_model=64, num_heads=2, num_layers=1, embedding_std=0.1, scale_embeddings=True
)
encoder = Transformer(config, tokenizer.vocab_size, tokenizer.max_length)
model = SequenceClassifier(encoder, classes=2).to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)

for step, (input_ids, lengths, labels) in enumerate(train_loader, 1):
    attention_mask = torch.arange(input_ids.shape[1]) < lengths[:, None]
    logits = model(input_ids.to(device), attention_mask.to(device))
    loss = torch.nn.functional.cross_entropy(logits, labels.to(device))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 100 == 0:
        print(f"Step {step} of {len(train_loader)}: loss {loss.item():.3f}")

model.eval()
correct = 0
with torch.no_grad():
    for input_ids, lengths, labels in test_loader:  # The lengths can stand in for a mask.
        correct += (model(input_ids.to(device), lengths).argmax(dim=1).cpu() == labels).sum().item()
print(f"Test accuracy: {correct / len(test):.1%}")
