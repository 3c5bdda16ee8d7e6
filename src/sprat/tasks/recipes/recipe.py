"""What to train and how. A search varies a recipe with `dataclasses.replace`."""

from dataclasses import asdict, dataclass
from typing import Any

from sprat.arrays import Array
from sprat.data import Jitter, RandomCrop, RandomFlip, RandomRotation, TimeWarp
from sprat.data.transforms.spectra import Rerecorded
from sprat.graph.operations.spectrum import MelBands
from sprat.kernels.augment import Transform


@dataclass(frozen=True)
class Recipe:
    """AdamW, with a warm-up to `lr` and then a cosine. The last epoch's weights are the model."""

    model: str
    """One of cnn1d, cnn2d, mlp, linear and vit."""
    widths: tuple[int, ...]
    """Of each convolution, hidden layer or transformer block."""
    epochs: int
    batch_size: int = 64
    lr: float = 5e-3
    weight_decay: float = 0.05
    label_smoothing: float = 0.1
    dropout: float = 0.0
    kernel: int = 3
    rotation: float = 0.0
    """The largest angle, in degrees, by which a sensor's axes are turned."""
    shift: int = 0
    """The most pixels by which an image is moved."""
    flip: bool = False
    spectra: str = ""
    """What the net reads in place of the raw signal: "mel" for sound, or "bands" for vibration."""
    voices: bool = False
    """Whether sound also changes its speed, pitch and tone colour, and not only its start, gain and noise."""
    peaks: tuple[float, ...] = ()
    """If the net hears how loud a sound is, the faintest and the loudest peak of the spectra."""
    warp: float = 0.0
    """How far half of the signals are shifted and stretched in time. 1 is `TimeWarp`'s default."""
    lean: bool = False
    """Whether a signal's net starts with fewer taps, spans all of it, and lacks the wide last layer."""
    noise: float = 0.0
    """That is added to a signal, in spreads of each channel."""
    beta2: float = 0.999
    """How much of its mean of squared gradients Adam keeps at each step."""
    balance: bool = False
    """Whether each class counts alike in the loss, however few its samples."""
    bins: int = 0
    """Into how many quantiles each column of numbers is also cut."""
    embedding: int = 0
    """The numbers that stand for a category with many values."""
    log_link: bool = False
    """Whether the net learns the logarithm of a target's mean, by Poisson's loss."""
    teachers: int = 0
    """If the net learns made-up rows and not the data, the nets whose mean answer they have."""

    @property
    def is_augmented(self) -> bool:
        """In a way that destroys some labels."""
        return bool(self.flip or self.rotation or self.warp or self.voices)

    def transforms(self, shape: tuple[int, ...], spreads: Array) -> list[Transform]:
        if self.spectra == "mel":
            kept = {} if self.voices else {"pitch": 0.0, "colour": 0.0}
            kept |= {"gain": 0.25, "colour": 0.0} if self.peaks else {}
            return [TimeWarp(0.15, 0.15 * self.voices, 1), Rerecorded(MelBands.floor, **kept)]
        transforms: list[Transform] = [RandomRotation(self.rotation)] if self.rotation else []
        transforms += [TimeWarp(0.05 * self.warp, 0.1 * self.warp)] if self.warp else []
        transforms += [Jitter((self.noise * spreads).clip(0, 1e29).tolist())] if self.noise else []
        transforms += [RandomCrop((shape[0], shape[1]), self.shift)] if self.shift else []
        return [*transforms, RandomFlip()] if self.flip else transforms

    def json(self) -> dict[str, Any]:
        return {name: list(own) if isinstance(own, tuple) else own for name, own in asdict(self).items()}

    def __str__(self) -> str:
        net = f"{self.model} {'-'.join(map(str, self.widths))}".strip()
        net += {"mel": " on log-mel bands", "bands": " on the power in bands"}.get(self.spectra, "")
        extras = {
            "with their loudness": self.peaks,
            f"{self.epochs} epochs" if self.epochs > 1 else "1 epoch": True,
            "changes of speed and pitch": self.voices and self.peaks,
            "changes of speed, pitch and tone colour": self.voices and not self.peaks,
            f"rotation up to {self.rotation:g} degrees": self.rotation,
            "time warps": self.warp,
            "noise": self.noise,
            f"{self.bins} bins": self.bins,
            "embeddings": self.embedding,
            "a log link": self.log_link,
            f"taught by {self.teachers} nets of folds": self.teachers,
            "balanced classes": self.balance,
            f"shifts up to {self.shift} px": self.shift,
            "flips": self.flip,
        }
        return ", ".join([net, *[words for words, applies in extras.items() if applies]])


def epochs_for(count: int, usual: int, least: int, most: int) -> int:
    """`usual`, moved so that training sees from `least` to `most` samples."""
    return max(1, min(max(usual, -(-least // count)), most // count, 300))
