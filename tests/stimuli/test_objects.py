import math
import tarfile

import numpy as np
import pytest
import trimesh
from vplab_core import limits
from vplab_stimuli.objects import procedural
from vplab_stimuli.objects.catalogue import read_catalogue
from vplab_stimuli.objects.photos import cache_photos
from vplab_stimuli.objects.render import Shape, cache_views, render
from vplab_stimuli.objects.views import VIEWPOINTS, ViewSet

from vplab import UserError

BOX = trimesh.creation.box((1, 3, 0.5)).apply_translation((5, -2, 7))


def write(path, mesh=BOX):
    path.parent.mkdir(parents=True, exist_ok=True)
    exported = mesh.export(file_type=path.suffix[1:])
    for name, content in (exported if isinstance(exported, dict) else {"model": exported}).items():
        file = path if name.startswith("model") else path.with_name(name)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def test_a_sphere_has_the_outline_that_the_camera_implies(tmp_path):
    views = render(Shape("a", write(tmp_path / "s.ply", trimesh.creation.icosphere(4))).triangles(), 64)
    radius_px = 32 * math.tan(math.asin(1.5 / 4)) / math.tan(math.radians(30))
    assert (views > 0).sum((1, 2)) == pytest.approx(np.full(90, math.pi * radius_px**2), rel=0.02)


def test_up_is_up(tmp_path):
    cone = trimesh.creation.cone(1, 3)  # its tip points along Z
    view = render(Shape("a", write(tmp_path / "c.off", cone), z_up=True).triangles(), 32)[VIEWPOINTS.index((90, 0))]
    assert (view[:16] > 0).sum() * 2 < (view[16:] > 0).sum()


@pytest.mark.parametrize("kind", ["obj", "off", "ply", "stl", "glb", "gltf"])
def test_every_format_gives_the_same_centred_box(tmp_path, kind):
    corners = Shape("a", write(tmp_path / f"box.{kind}")).triangles()
    assert np.abs(corners) == pytest.approx(np.broadcast_to([0.5, 1.5, 0.25], (12, 3, 3)))


def test_the_quirks_of_shapenet_and_modelnet_files(tmp_path):
    (tmp_path / "glued.off").write_text("OFF3 1 0\n0 0 0\n1 0 0\n0 1 0\n3 0 1 2\n")
    obj = (
        "mtllib gone.mtl\nv 0 0 0\nv 1 0 0\nv 0 1 0\nv 90 90 90\nvt 0 0\n"
        "usemtl a\nf 1/1 2/1 3/1\nl 1 4\ng b\nf 3//1 2//1 1//1\n"
    )
    (tmp_path / "lines.obj").write_text(obj)
    single, doubled = (render(Shape("a", tmp_path / name).triangles(), 32) for name in ("glued.off", "lines.obj"))
    assert single[VIEWPOINTS.index((90, 180))].any()  # seen from behind
    np.testing.assert_array_equal(single, doubled)


def test_a_broken_or_oversized_mesh_gives_its_reason(tmp_path, monkeypatch):
    broken = {"a.obj": "hello", "b.ply": "ply\nnonsense", "c.obj": "v 0 0 nan\nv 1 0 0\nv 0 1 0\nf 1 2 3"}
    for name, text in broken.items():
        (tmp_path / name).write_text(text)
        assert isinstance(cache_views(Shape("a", tmp_path / name), 32, tmp_path), str)
    monkeypatch.setattr(limits, "MESH_FACES", 5)
    assert "above the limit" in cache_views(Shape("a", write(tmp_path / "box.stl")), 32, tmp_path)


def test_the_cache_gives_back_the_rendered_view_and_mends_a_cut_file(tmp_path):
    shape = Shape("chair", 3)
    path = cache_views(shape, 32, tmp_path)
    path.write_bytes(path.read_bytes()[:100])
    views = ViewSet((cache_views(shape, 32, tmp_path),), ("chair",), 32)
    assert VIEWPOINTS[views.base_view] == (80, 36)
    np.testing.assert_array_equal(views.read([0, 0], [7, 89])[:, 0], render(shape.triangles(), 32)[[7, 89]])


def test_procedural_objects_differ_within_each_of_20_classes():
    names = {*procedural.TRAINING_CLASSES, *procedural.NOVEL_CLASSES}
    assert len({Shape(name, number).triangles().tobytes() for name in names for number in (0, 1, 1)}) == 40


def test_layouts(tmp_path):
    for synset in ("02828884", "02876657", "03001627", "99999999"):
        write(tmp_path / f"shapenet/{synset}/abc/models/model_normalized.obj")
    for name in "abc":
        write(tmp_path / f"modelnet/{name}/train/{name}_1.off")
    shapenet, modelnet = read_catalogue(tmp_path / "shapenet"), read_catalogue(tmp_path / "modelnet")
    assert shapenet.training == ("bench", "bottle")
    assert shapenet.novel == ("chair",)
    assert modelnet.training == ("a", "c")
    assert modelnet.novel == ("b",)
    assert modelnet.shapes["a"][0].z_up
    with pytest.raises(UserError, match="both"):
        modelnet.divided(["a", "b"], ["b"])


def test_the_real_meshes_and_photographs(shared, tmp_path):
    for name in ("meshes.tar.xz", "eth80.tar"):
        with tarfile.open(shared / "objects" / name) as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)  # Debian 12's Python has none
            archive.extractall(tmp_path / name)
    meshes = read_catalogue(tmp_path / "meshes.tar.xz")
    assert sum(len(meshes.shapes[name]) for name in meshes.training) == 130
    assert sum(len(meshes.shapes[name]) for name in meshes.novel) == 145
    said = []
    photos = cache_photos(
        tmp_path / "eth80.tar", side_px=32, gain=0.7, cache=tmp_path / "cache", trained=["cup"], say=said.append
    )
    assert len(photos) == 60
    assert set(photos.classes) == {"apple", "car", "cow", "dog", "horse", "pear"}
    assert "cup" in said[0]
    images = photos.read(range(60), [photos.base_view] * 60)
    assert not images[:, 0, 0, 0].any()  # the background is masked
    assert 100 < images.max() <= 179
