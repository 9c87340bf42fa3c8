"""Reading meshes and ray-casting their views, with no display."""

import io
import logging
import re
import urllib.parse
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import trimesh
from numpy.typing import NDArray
from vplab_core import limits
from vplab_core.arrays import Array
from vplab_core.errors import UserError
from vplab_core.provenance import fingerprint
from vplab_core.storage.files import checksum, write_atomic

from vplab_stimuli.objects import procedural
from vplab_stimuli.objects.views import VIEWPOINTS, direction, is_cached

_LONGEST_SIDE = 3
_CAMERA_DISTANCE = 4  # in the same unit as the side
_FIELD_OF_VIEW_DEG = 60
_UNUSABLE = ".unusable"
# The lighting, in grey levels. Their sum leaves room for the transformation that brightens a view.
_AMBIENT = 30
_DIFFUSE = 130


@dataclass(frozen=True)
class Shape:
    """A 3D object: a mesh file, or the number of a procedural one."""

    class_name: str
    source: Path | int
    z_up: bool = False

    def key(self) -> str:
        """Return a name that changes with the object's content, and not with its file's name."""
        if isinstance(self.source, int):
            return f"procedural-{self.class_name}-{self.source}"
        limits.check_file(self.source, limits.MESH_BYTES)
        digests = [checksum(self.source)]
        if self.source.suffix.lower() == ".gltf":  # it only points to its geometry
            uris = re.findall(r'"uri"\s*:\s*"([^":]+\.bin)"', self.source.read_text("utf-8", "replace"))
            buffers = [self.source.parent / urllib.parse.unquote(uri) for uri in uris]
            for path in buffers:
                limits.check_file(path, limits.MESH_BYTES)
            digests += map(checksum, buffers)
        return fingerprint([digests, self.z_up])

    def triangles(self) -> Array:
        """Return the faces' corners, shaped (faces, 3, 3), with Y up, centred and scaled for the camera."""
        mesh = procedural.build(self.class_name, self.source) if isinstance(self.source, int) else _load(self.source)
        limits.check_count("faces", len(mesh.faces), limits.MESH_FACES, "Simplify the mesh.")
        corners = np.asarray(mesh.vertices, dtype=np.float64)[mesh.faces]
        if not corners.size or not np.isfinite(corners).all() or not np.ptp(corners, axis=(0, 1)).any():
            raise UserError("it has no faces with finite, distinct corners")
        if self.z_up:
            corners = corners[..., [0, 2, 1]] * (1, 1, -1)
        low, high = corners.min((0, 1)), corners.max((0, 1))
        return np.asarray((corners - (low + high) / 2) * _LONGEST_SIDE / (high - low).max())


def _load(path: Path) -> procedural.Mesh:
    kind = path.suffix.lower()[1:]
    options = {"file_type": kind, "force": "mesh", "process": False, "skip_materials": True}
    if kind not in ("obj", "off"):
        return trimesh.load(path, **options)
    text = path.read_bytes().decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")
    if kind == "off":
        text = re.sub(r"\AOFF(?=\d)", "OFF\n", text)  # ModelNet glues the counts to the keyword
    else:  # only corners and faces count, and hundreds of material groups are slow to read
        text = text.replace("\\\n", " ")  # continued lines
        text = re.sub(r"/\S*", "", text)  # the indices of textures and normals
        text = "\n".join(re.findall(r"^[ \t]*([vf][ \t].*)", text, re.MULTILINE))
    return trimesh.load(io.StringIO(text + "\n"), **options)


def require_ray_caster() -> None:
    """Refuse to render if the Embree ray caster is not installed."""
    if not trimesh.ray.has_embree:
        raise UserError(
            "Rendering needs the package embreex, which has no build for Linux on Arm. Run the same command on "
            "another machine first, and copy the study's cache folder here."
        )


def render(triangles: Array, side_px: int) -> NDArray[np.uint8]:
    """Render an object untextured on black, lit from the camera and with both sides of each face drawn.

    Parameters
    ----------
    triangles : ndarray, shape (faces, 3, 3)
        The corners, as `Shape.triangles` gives them.
    side_px : int
        The width and the height of a view.

    Returns
    -------
    ndarray of uint8, shape (90, side_px, side_px)
        The grey levels from each of `VIEWPOINTS`.
    """
    from trimesh.ray.ray_pyembree import RayMeshIntersector

    faces = np.arange(3 * len(triangles)).reshape(-1, 3)
    caster = RayMeshIntersector(trimesh.Trimesh(triangles.reshape(-1, 3), faces, process=False))
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-300)
    across = (2 * (np.arange(side_px) + 0.5) / side_px - 1) * np.tan(np.radians(_FIELD_OF_VIEW_DEG / 2))
    local = np.stack([*np.meshgrid(across, -across), -np.ones((side_px, side_px))], -1).reshape(-1, 3)
    local /= np.linalg.norm(local, axis=1, keepdims=True)
    views = np.zeros((len(VIEWPOINTS), side_px**2), np.uint8)
    for view, viewpoint in zip(views, VIEWPOINTS, strict=True):
        back = direction(*viewpoint)
        right = np.cross((0, 1, 0), back) / np.hypot(back[0], back[2])
        rays = local @ np.stack([right, np.cross(back, right), back])
        face = caster.intersects_first(np.broadcast_to(_CAMERA_DISTANCE * back, rays.shape), rays)
        hit = face >= 0
        view[hit] = np.rint(_AMBIENT + _DIFFUSE * np.abs((normals[face[hit]] * rays[hit]).sum(1)))
    return views.reshape(-1, side_px, side_px)


def _views_file(shape: Shape, side_px: int, cache: Path) -> Path:
    return cache / f"{side_px}px" / f"{shape.key()}.views"


def was_tried(shape: Shape, side_px: int, cache: Path) -> bool:
    """Tell whether a shape is rendered, or is known to be unusable."""
    try:
        path = _views_file(shape, side_px, cache)
    except (UserError, OSError):
        return True
    return is_cached(path, len(VIEWPOINTS), side_px) or path.with_suffix(_UNUSABLE).exists()


def cache_views(shape: Shape, side_px: int, cache: Path) -> Path | str:
    """Return the file with a shape's views, rendering it if need be, or the reason why the mesh is unusable."""
    try:
        path = _views_file(shape, side_px, cache)
    except (UserError, OSError) as error:
        return str(error)
    if is_cached(path, len(VIEWPOINTS), side_px):
        return path
    views = _render_or_reason(shape, side_px)
    if isinstance(views, str):
        write_atomic(path.with_suffix(_UNUSABLE), views, sync=False)
        return views
    write_atomic(path, views.tobytes(), sync=False)
    return path


def _render_or_reason(shape: Shape, side_px: int) -> NDArray[np.uint8] | str:
    require_ray_caster()
    logging.getLogger("trimesh").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            views = render(shape.triangles(), side_px)
    except Exception as error:  # noqa: BLE001 - trimesh's readers raise many kinds for a broken file
        return str(error) if isinstance(error, UserError) else f"it cannot be read ({type(error).__name__}: {error})"
    return views if views.any() else "nothing of it is visible"
