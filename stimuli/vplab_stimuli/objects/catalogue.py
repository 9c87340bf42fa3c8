"""Finding the objects in a folder, and dividing their classes into trained and novel ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vplab_core.errors import UserError, choose
from vplab_core.provenance import derive_seed
from vplab_core.spreadsheets.reading import read_sheet

from vplab_stimuli.objects import procedural
from vplab_stimuli.objects.render import Shape

_SUFFIXES = (".obj", ".off", ".ply", ".stl", ".gltf", ".glb")
_SHAPENET_TRAINING = {
    "02828884": "bench",
    "02876657": "bottle",
    "02924116": "bus",
    "03046257": "clock",
    "03325088": "faucet",
    "03593526": "jar",
    "03624134": "knife",
    "03642806": "laptop",
    "04090263": "rifle",
    "04379243": "table",
}
_SHAPENET_NOVEL = {
    "02691156": "airplane",
    "02808440": "bathtub",
    "02958343": "car",
    "02992529": "phone",
    "03001627": "chair",
    "03467517": "guitar",
    "03636649": "lamp",
    "03991062": "pot",
    "04256520": "sofa",
    "04530566": "vessel",
}


@dataclass(frozen=True)
class Catalogue:
    """Objects by class, each class in a shuffled order that depends on the files' names alone."""

    kind: str
    """Where the objects come from: `procedural`, `shapenet`, `modelnet` or `meshes`."""
    shapes: dict[str, list[Shape]]
    training: tuple[str, ...]
    novel: tuple[str, ...]

    def divided(self, training: Sequence[str], novel: Sequence[str]) -> "Catalogue":
        """Return the catalogue with the user's trained and novel classes.

        If either list is empty, that side keeps its default classes, apart from any that the other list names.
        """
        for name in (*training, *novel):
            choose("class of objects", name, self.shapes)
        if shared := set(training) & set(novel):
            raise UserError(f"{', '.join(sorted(shared))} cannot be both trained and novel. Name each class once.")
        to_train = tuple(dict.fromkeys(training or [name for name in self.training if name not in novel]))
        held_out = tuple(dict.fromkeys(novel or [name for name in self.novel if name not in training]))
        if len(to_train) < 2 or not held_out:
            raise UserError(
                f"The study needs two classes to train on and one novel class, out of: {', '.join(self.shapes)}. "
                "Add classes, or set invariance.training_classes and invariance.novel_classes."
            )
        return Catalogue(self.kind, self.shapes, training=to_train, novel=held_out)


def procedural_catalogue(per_class: int) -> Catalogue:
    """Return the built-in objects."""
    training, novel = procedural.TRAINING_CLASSES, procedural.NOVEL_CLASSES
    shapes = {name: [Shape(name, number) for number in range(per_class)] for name in (*training, *novel)}
    return Catalogue("procedural", shapes, training=training, novel=novel)


def read_catalogue(folder: Path) -> Catalogue:
    """Read a ShapeNet, a ModelNet or a plain `<class>/<mesh>` folder."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Give the folder that holds one folder per class; unpack archives.")
    inner = [path for path in folder.iterdir() if path.is_dir() and not path.name.startswith((".", "__"))]
    if len(inner) == 1 and any(path.is_dir() for path in inner[0].iterdir()):
        return read_catalogue(inner[0])  # unpacking an archive adds a level
    synsets = _SHAPENET_TRAINING | _SHAPENET_NOVEL
    modelnet = bool(inner) and all(any(path.glob("train/*.off")) for path in inner)
    shapes = {}
    for path in sorted(inner):
        name = synsets.get(path.name, path.name)
        files = [file for file in path.rglob("*") if file.suffix.lower() in _SUFFIXES and not file.name.startswith(".")]
        files.sort(key=lambda file: derive_seed(file.relative_to(folder).as_posix()))
        if files:
            shapes[name] = [Shape(name, file, z_up=modelnet) for file in files]
    if not shapes:
        raise UserError(f"{folder} has no meshes. It needs a folder for each class, with {', '.join(_SUFFIXES)} files.")
    if any(path.name in synsets for path in inner):
        kind = "shapenet"
        training, novel = list(_SHAPENET_TRAINING.values()), list(_SHAPENET_NOVEL.values())
    else:
        kind = "modelnet" if modelnet else "meshes"
        training, novel = _listed_split(folder) or (list(shapes)[::2], list(shapes)[1::2])
    return Catalogue(
        kind,
        shapes,
        training=tuple(name for name in shapes if name in training),
        novel=tuple(name for name in shapes if name in novel),
    )


def _listed_split(folder: Path) -> tuple[list[str], list[str]] | None:
    """Read the `class` and `split` columns of a table beside the classes, if there is one."""
    for path in (folder / "split.csv", folder / "ATTRIBUTION.csv"):
        if not path.exists():
            continue
        sheet = read_sheet(path, ("class", "split"))
        if path.name == "split.csv" or sheet.matches("split"):
            split = sheet.text("split").str.casefold()
            names = sheet.text("class")
            sheet.refuse("split", ~split.isin(["train", "novel"]), "must be 'train' or 'novel'.")
            training = set(names[split == "train"])
            sheet.refuse("class", (split == "novel") & names.isin(training), "is both trained and novel. Pick one.")
            return sorted(training), list(names[split == "novel"])
    return None
