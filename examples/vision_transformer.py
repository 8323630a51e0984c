"""This example builds a Vision Transformer (Dosovitskiy et al. 2021) from sentilab's blocks.

It cuts an image into patches, and reads them as a text model reads tokens. The images are
scikit-learn's 8 x 8 digits, so it downloads nothing. It takes under a minute on one CPU core.
"""

import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from sentilab.config import ModelConfig, TrainerConfig
from sentilab.model import FeedForward, MultiHeadAttention, TransformerBlock
from sentilab.training.callbacks import Monitoring
from sentilab.training.trainer import Trainer


class VisionTransformer(nn.Module):
    """This model classifies square, grey images. Only its embedding differs from a text model's."""

    def __init__(self, config: ModelConfig, side: int, patch: int, classes: int) -> None:
        """Build a model for images that are `side` pixels wide, in patches `patch` pixels wide."""
        super().__init__()
        width, patches = config.d_model, (side // patch) ** 2
        # A convolution whose stride is its size applies one linear layer to each patch.
        self.embedding = nn.Conv2d(1, width, kernel_size=patch, stride=patch)
        # The class token belongs to no patch. It gathers what the head needs, as BERT's [CLS] does.
        self.class_token = nn.Parameter(torch.zeros(1, 1, width))
        self.positions = nn.Parameter(0.2 * torch.randn(1 + patches, width))
        self.blocks = nn.ModuleList(
            TransformerBlock(config, MultiHeadAttention(config), FeedForward(config))
            for _ in range(config.num_layers)
        )
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, classes)

    def forward(self, images: Tensor) -> Tensor:
        """Return logits [B, classes] for images [B, 1, side, side]."""
        x = self.embedding(images).flatten(2).transpose(1, 2)  # [B, patches, D]
        x = torch.cat([self.class_token.expand(len(x), -1, -1), x], dim=1) + self.positions
        mask = x.new_ones(x.shape[:2], dtype=torch.bool)  # An image has no padding to hide.
        for block in self.blocks:
            x = block(x, mask)
        return self.head(self.norm(x[:, 0]))


def cross_entropy(model: nn.Module, batch: list[Tensor], device: torch.device) -> Tensor:
    """Return the mean loss on a batch of images and labels. The Trainer minimises this loss."""
    images, labels = (part.to(device) for part in batch)
    return nn.functional.cross_entropy(model(images), labels)


digits = load_digits()
images = torch.tensor(digits.images, dtype=torch.float32).unsqueeze(1) / 16  # Pixels are 0 to 16.
train_images, test_images, train_labels, test_labels = train_test_split(
    images, torch.tensor(digits.target), stratify=digits.target, random_state=0
)
loader = DataLoader(TensorDataset(train_images, train_labels), batch_size=64, shuffle=True)

torch.manual_seed(0)
config = ModelConfig(d_model=64, num_heads=4, num_layers=2, d_ff=128, norm="pre", ffn="gelu")
model = VisionTransformer(config, side=8, patch=4, classes=10)

settings = TrainerConfig(
    epochs=40, optimizer="adamw", lr=3e-3, weight_decay=0.05, schedule="cosine", warmup=0.1
)
Trainer(settings, callbacks=[Monitoring()]).fit(model, cross_entropy, loader)

with torch.no_grad():
    guesses = model.cpu().eval()(test_images).argmax(dim=1)
accuracy = (guesses == test_labels).float().mean().item()
print(f"Test accuracy: {accuracy:.1%} of {len(test_labels)} digits")
