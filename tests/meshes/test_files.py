"""From a folder of mesh files to data, and from bands back to mesh files."""

import json
import shutil
import tracemalloc
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import shapes
from shapes import array_of, connectivity, grid_of, rectangle, reopened, write, write_runs
from vtkmodules.vtkFiltersSources import vtkCellTypeSource
from vtkmodules.vtkIOCGNSReader import vtkCGNSReader

import cdeeponet as cd
from cdeeponet.data import stored
from cdeeponet.files.meshes.isolation import isolated
from cdeeponet.files.meshes.vtk_objects import leaves_of, nodes_and_cells

pytestmark = pytest.mark.usefixtures("in_tmp")


def assert_holds(data, loads, stresses):
    np.testing.assert_allclose(data.query.flat()[:, 0], loads, rtol=1e-5)
    for row, values in enumerate(stresses):
        np.testing.assert_allclose(data.outputs[row][: len(values)], values, rtol=1e-5)


def write_series(name, load, times):
    (nodes, cells), entries = rectangle(), ""
    for step, time in enumerate(times):
        fields = {"T": load * time * nodes[:, 0], "load": np.full(len(nodes), load)}
        write(f"runs/{name}/{step}.vtu", grid_of(nodes, cells, at_nodes=fields))
        entries += f'<DataSet timestep="{time}" file="{name}/{step}.vtu"/>'
    Path(f"runs/{name}.pvd").write_text(f"<VTKFile><Collection>{entries}</Collection></VTKFile>")


@pytest.mark.parametrize("suffix", [".vtu", ".vtk"])
@pytest.mark.parametrize("source", ["runs", "runs/run_*"])
def test_a_folder_or_a_pattern_is_read_in_natural_order(source, suffix):
    loads, _, _, stresses = write_runs("runs", 12, suffix=suffix)
    data = cd.read(source, inputs="LOAD")
    assert_holds(data, loads, stresses)
    assert data.ids.tolist() == [f"run_{row}" for row in range(12)]


@pytest.mark.parametrize(
    ("header", "spelling"),
    [
        ("file", "run_{}.vtu"),
        ("mesh", r"C:\study\RUN_{}.VTU"),
        ("name", "run_{}"),
        ("run", "{:03d}"),
    ],
)
def test_a_table_is_joined_on_the_names_of_the_files_in_any_order(header, spelling):
    loads, _, _, stresses = write_runs("runs", 12)
    table = pd.DataFrame({header: [spelling.format(row) for row in range(12)], "force": loads})
    table.sample(frac=1, random_state=0).to_csv("runs/design.csv", index=False, sep=";")
    for given in (["runs"], ["runs/design.csv", "runs"], [table[::-1], "runs/*.vtu"]):
        assert_holds(cd.read(*given, outputs="stress"), loads, stresses)


@pytest.mark.parametrize(
    ("columns", "cause"), [({}, "No column"), ({"run": range(1, 6)}, "ids do not agree")]
)
def test_a_table_that_cannot_be_joined_surely_is_refused(columns, cause):
    loads, *_ = write_runs("runs", 5)
    with pytest.raises(cd.DataError, match=cause):
        cd.read(pd.DataFrame(columns | {"force": loads}), "runs")


@pytest.mark.parametrize(
    ("files", "cases", "expected"),
    [
        (["case_2/solution_1"], [1, 2], [2]),
        (["case_1/step_340", "case_2/step_512"], [2, 1], [1, 2]),
        (["aoa_-1", "aoa_-2", "aoa_1"], [-2, -1, 1, 2], [-1, -2, 1]),
        (["part-1", "part-2"], [-1, 1, 2], [1, 2]),
        (["try_2/solution_1"], [1, 2], "No column"),
        (["load_10", "load_20"], list(range(1, 21)), "No column"),
        (["m_0.1", "m_0.2", "m_0.3"], [1, 2, 3], "No column"),
        (["case_1", "case_2", "case_2_old"], [1, 2], "case_2, case_2_old have the same number"),
    ],
)
@pytest.mark.filterwarnings("ignore:Left out")
def test_a_number_in_a_name_is_joined_only_where_it_is_sure(files, cases, expected):
    nodes, cells = rectangle()
    for name in files:
        write(f"runs/{name}.vtu", grid_of(nodes, cells, at_nodes={"u": nodes[:, 0]}))
    table = pd.DataFrame({"case": cases, "k": np.add(cases, 0.5)})
    if isinstance(expected, str):
        with pytest.raises(cd.DataError, match=expected):
            cd.read(table, "runs", inputs="k")
    else:
        assert sorted(cd.read(table, "runs", inputs="k").query.flat()[:, 0] - 0.5) == sorted(
            expected
        )
        assert cd.read(table, "runs", inputs="k").ids[0].startswith(min(files)[:4])


def test_a_table_that_contradicts_the_files_is_refused_but_other_units_are_not():
    loads, *_ = write_runs("runs", 8)
    assert len(cd.read(pd.DataFrame({"run": range(8), "load": 1000 * loads}), "runs")) == 8
    with pytest.raises(cd.DataError, match="disagree about load"):
        cd.read(pd.DataFrame({"run": range(8), "load": loads[::-1]}), "runs")


def test_inputs_and_meshes_of_different_runs_are_refused():
    write_runs("runs", 25)
    data = cd.read("runs", inputs="load")
    calibrated = cd.calibrate(cd.wrap(shapes.rough_model), data)
    with pytest.raises(cd.DataError, match="those of the meshes"):
        calibrated.predict(data.inputs, data.coords[::-1])


def test_a_field_is_not_replaced_by_one_in_other_letters_or_with_other_components():
    nodes, cells = rectangle()
    for row in range(5):
        fields = {"P": 100 + nodes[:, 0], "S": nodes} | ({} if row == 1 else {"p": nodes[:, 0]})
        grid = grid_of(nodes, cells, at_nodes=fields, whole={"k": float(row)})
        for place, name in enumerate(["S11", "S22"][:: -1 if row == 3 else 1]):
            grid.GetPointData().GetArray("S").SetComponentName(place, name)
        write(f"runs/r{row}.vtu", grid)
    with pytest.warns(
        cd.CdeeponetWarning, match=r"r1 \(it has k, P.*r3 \(it has k, p, S of S22, S11"
    ):
        data = cd.read("runs", inputs="k", outputs=["p", "S"])
    assert data.names.channels == ("p", "S11", "S22") and data.values.max() == 1


def test_hidden_cells_are_no_data_and_strips_are_triangles():
    nodes, cells = rectangle()
    hidden = np.arange(len(cells)) < 7
    fields = {"p": np.where(hidden, -1e5, 1.0), "vtkGhostType": np.uint8(32) * hidden}
    write("a.vtu", grid_of(nodes, cells, at_cells=fields, whole={"k": 1.0}))
    assert cd.read("a.vtu", inputs="k").outputs.tolist() == [[1] * (len(cells) - 7)]
    write("b.vtu", grid_of(nodes, [[0, 6, 1, 7, 2, 8]], 6, {"p": nodes[:, 0]}, whole={"k": 1.0}))
    assert cd.read("b.vtu", inputs="k").domain.measure.sum() == pytest.approx(2 / 25)


def test_a_run_that_never_started_is_left_out_and_a_restart_counts_once():
    for row, times in enumerate([[0, 1, 2], [0], [0, 1, 1, 2], [0, 1, 2], [0, 1]]):
        write_series(f"r{row}", 1 + row, times)
    with pytest.warns(cd.CdeeponetWarning) as warnings:
        data = cd.read("runs", inputs="load", outputs="T", times="last")
    assert data.ids.tolist() == ["r0", "r2", "r3", "r4"] and data.outputs[1].max() == 6
    assert "r1 (it has" in str(warnings[0].message) and "earlier: r4" in str(warnings[1].message)


def test_a_table_of_results_in_the_folder_is_no_input():
    _, _, _, stresses = write_runs("runs", 5)
    pd.DataFrame({"run": range(5), "peak": map(max, stresses)}).to_csv(
        "runs/results.csv", index=False
    )
    with pytest.warns(cd.CdeeponetWarning, match="named like results"):
        assert cd.read("runs").inputs is None


@pytest.mark.parametrize("suffix", [".vtu", ".vtk"])
def test_runs_that_are_damaged_or_lack_a_field_are_named(suffix):
    loads, nodes, cells, stresses = write_runs("runs", 9, suffix=suffix)
    cut, empty = Path(f"runs/run_2{suffix}"), Path(f"runs/run_3{suffix}")
    cut.write_bytes(cut.read_bytes()[:-200])
    empty.write_bytes(b"")
    write(f"runs/run_5{suffix}", grid_of(nodes[5], cells[5], whole={"load": 1.0}))
    with pytest.warns(cd.CdeeponetWarning, match="run_2.*damaged.*run_3.*run_5.*no field 'stress'"):
        data = cd.read("runs", inputs="load", outputs="stress")
    kept = [0, 1, 4, 6, 7, 8]
    assert_holds(data, loads[kept], [stresses[row] for row in kept])
    assert data.names.finished_only


def test_a_file_that_crashes_its_reader_costs_only_itself():
    with pytest.raises(cd.FileError, match="crash"):
        isolated(shapes.crash, Path("run.vtk"))
    assert isolated(Path.exists, Path("run.vtk")) is False


def test_an_exodus_file_that_is_cut_short_is_not_read_as_zeros(shared):
    Path("mug.e").write_bytes((shared / "mesh-formats/mug.e").read_bytes()[:-90_000])
    with pytest.raises(cd.DataError, match="cut short"):
        cd.read("mug.e", inputs="aux_elem", outputs="convected")


def test_one_mesh_for_all_runs_has_vectors_cell_data_and_input_fields():
    nodes, cells = rectangle()
    centres = np.pad(nodes[cells].mean(axis=1), ((0, 0), (0, 1)))
    for row in range(4):
        fields = {"U": row * centres, "p": centres[:, 0], "source": row + centres[:, 1]}
        write(f"runs/case {row}/final.vtu", grid_of(nodes, cells, at_cells=fields))
    data = cd.read("runs", inputs="source", outputs=["U", "p"])
    assert data.names.channels == ("U_x", "U_y", "U_z", "p")
    assert data.ids[3] == "case 3"
    np.testing.assert_allclose(data.domain.points[0], centres)
    np.testing.assert_allclose(data.outputs[3], np.c_[3 * centres, centres[:, 0]])
    np.testing.assert_allclose(data.inputs["source"][3], 3 + centres[:, 1])


def test_steps_in_the_folder_of_each_run_are_never_taken_for_runs():
    for row in range(3):
        write_series(f"r{row}", 1 + row, [0, 1])
        Path(f"runs/r{row}.pvd").unlink()
    with pytest.raises(cd.DataError, match="Give a pattern"):
        cd.read("runs", inputs="load", outputs="T")


def test_series_go_in_and_come_out_and_a_run_that_stopped_early_is_named(cli):
    for row, load in enumerate(np.linspace(1, 2, 30)):
        write_series(f"r{row}", load, [0, 0.5, 2][: 2 if row == 4 else 3])
    result = cli("run", "runs", "--inputs", "load", "--outputs", "T", "--model", "gp", "--out", "o")
    assert "r4 (it has" in result.stderr
    cli("predict", "o/model.zarr.zip", "runs/r29.pvd", "--out", "b.vtu")
    steps = list(ElementTree.parse("b/r29.pvd").iter("DataSet"))
    assert [float(step.get("timestep")) for step in steps] == [0, 0.5, 2]
    center = array_of(reopened(Path("b", steps[2].get("file"))).GetPointData(), "T_center")
    np.testing.assert_allclose(center, 4 * rectangle()[0][:, 0], atol=1e-2)


def test_one_command_goes_from_a_folder_to_bands_on_the_users_own_meshes(cli):
    write_runs("runs", 40)
    options = "--inputs", "load", "--outputs", "stress", "--steps", 150, "--guarantee", "area"
    metrics = json.loads(cli("run", "runs", *options, "--out", "o", "--json").stdout)
    assert metrics["relative_l2"] < 0.05 and metrics["measure"] == "area"
    loads, nodes, cells, stresses = shapes.runs(3, seed=5)
    for row in range(3):
        write(f"new/shape {row}.vtu", grid_of(nodes[row], cells[row]))
    pd.DataFrame({"file": ["shape 2", "shape 0", "shape 1"], "load": loads[[2, 0, 1]]}).to_csv(
        "d.csv", index=False
    )
    for _ in range(2):  # a result may replace an earlier one
        assert cli("predict", "o/model.zarr.zip", "d.csv", "new", "--out", "b.vtu").exit_code == 0
    grid = reopened("b/shape_1.vtu")
    center, lower, upper, width = (
        array_of(grid.GetPointData(), f"stress_{end}")
        for end in ("center", "lower", "upper", "width")
    )
    np.testing.assert_array_equal(connectivity(grid), cells[1].ravel())
    np.testing.assert_allclose(center, stresses[1], rtol=0.15)
    np.testing.assert_allclose(width, upper - lower)
    assert "of its area" in grid.GetFieldData().GetAbstractArray("promise").GetValue(0)

    cli("predict", "o/model.zarr.zip", "d.csv", "new", "--out", "b.csv")
    assert len(pd.read_csv("b.csv")) == sum(map(len, nodes))
    assert "no field 'load'" in cli("predict", "o/model.zarr.zip", "new", "--out", "c.vtu").stderr
    for place in ("runs.vtu", "new.vtu", "runs/run_0.vtu"):
        assert cli("predict", "o/model.zarr.zip", "d.csv", "new", "--out", place).exit_code == 1
    assert len(list(Path("runs").iterdir())) == 40


def test_polyhedra_come_back_with_their_faces():
    source = vtkCellTypeSource(cell_type=42, blocks_dimensions=(2, 2, 2))
    source.Update()
    mesh, loads = cd.Mesh(*nodes_and_cells(source.GetOutput())), np.arange(30.0)
    data = cd.OperatorData(loads, mesh, np.outer(loads, np.ones(len(mesh.cells))))
    cd.calibrate(cd.wrap(lambda load: np.outer(load, np.ones(8))), data).save("m.zip")
    cd.load("m.zip", lambda load: np.outer(load, np.ones(8))).predict(loads[:1]).save("b.vtu")
    grid = reopened("b.vtu")
    assert grid.GetCell(5).GetNumberOfFaces() == source.GetOutput().GetCell(5).GetNumberOfFaces()
    assert len(array_of(grid.GetCellData(), "output_center")) == 8


def test_another_models_predictions_in_the_files_are_calibrated(cli):
    rng = np.random.default_rng(0)
    for row, (_, nodes, cells, values) in enumerate(zip(*shapes.runs(60), strict=True)):
        fields = {"stress": values, "guess": values + 0.1 * rng.normal(size=len(values))}
        write(f"runs/{row}.vtu", grid_of(nodes, cells, at_nodes=fields))
    result = cli(
        "wrap", "runs", "--predictions", "guess", "--outputs", "stress", "--out", "o", "--json"
    )
    assert 0.35 < json.loads(result.stdout)["width"] < 0.5
    assert cli("predict", "o/model.zarr.zip", "runs/7.vtu", "--out", "b.vtu").exit_code == 0


def test_a_large_folder_streams_and_gives_the_same_bands(monkeypatch):
    write_runs("runs", 40)
    whole = cd.read("runs", inputs="load")
    monkeypatch.setattr(stored, "STREAM_ABOVE", 5000)
    streamed = cd.read("runs", inputs="load")
    shutil.rmtree("runs")
    assert streamed.on_disk and streamed.coords.on_disk and not whole.on_disk
    first, second = (
        cd.calibrate(cd.fit(data[:15], steps=5), data[15:]).predict(data.inputs, data.coords)
        for data in (whole, streamed)
    )
    np.testing.assert_allclose(first.upper, second.upper)


def test_memory_does_not_grow_with_a_folder_that_streams(monkeypatch):
    monkeypatch.setattr(stored, "STREAM_ABOVE", 5000)
    nodes, cells = rectangle(side=60)
    for row in range(40):
        write(f"runs/{row}.vtu", grid_of(nodes * (1 + row), cells, at_nodes={"u": nodes[:, 0]}))
    cd.read("runs/1*")  # which imports what it needs
    tracemalloc.start()
    data = cd.read("runs")
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert len(data) == 40 and held < 8 * (nodes.nbytes + cells.nbytes)


def test_bands_for_the_cars_reopen_with_the_same_cells(shared, cli):
    assert cli("run", shared / "cars", "--alpha", 0.3, "--steps", 5, "--out", "o").exit_code == 0
    cli("predict", "o/model.zarr.zip", shared / "cars/data/test", "--alpha", 0.3, "--out", "b.vtu")
    reader = vtkCGNSReader()
    reader.SetFileName(str(next((shared / "cars/data/test/sample_000000003").rglob("*.cgns"))))
    reader.Update()
    (car,), bands = leaves_of(reader.GetOutput()), reopened("b/sample_000000003.vtu")
    np.testing.assert_array_equal(connectivity(bands), connectivity(car))
    assert bands.GetPoint(99) == car.GetPoint(99)
    assert np.isfinite(array_of(bands.GetPointData(), "pressure_width")).all()


@pytest.mark.parametrize(
    ("name", "inputs", "outputs", "shape"),
    [
        ("vtk-runs/matlab_*.vtk", "Weights", "Velocity", (5, 2500, 3)),
        ("vtk-runs/openfoam_output_test.vtk", "U", "cells/p", (1, 400)),
        ("mesh-formats/disk_out_ref.ex2", "V", "Temp", (1, 8499)),
        ("mesh-formats/mug.e", "aux_elem", "convected", (1, 21, 3954)),
        ("mesh-formats/ex-blow_5.vtm", "DISPLACEMENT_", "THICKNESS", (1, 724)),
    ],
)
def test_files_of_other_programs_are_read(shared, name, inputs, outputs, shape):
    data = cd.read(shared / name, inputs=inputs, outputs=outputs)
    assert data.shape == shape
    assert data.values.std() > 0


def test_an_openfoam_case_is_read_at_its_cells_once_it_is_unzipped(shared):
    with pytest.raises(cd.FileError, match="Unzip it"):
        cd.read(shared / "mesh-formats/OpenFOAM.zip")
    zipfile.ZipFile(shared / "mesh-formats/OpenFOAM.zip").extractall()
    data = cd.read("OpenFOAM/cavity", inputs="U", outputs="p")
    assert data.shape == (1, 6, 400)
    assert data.domain.mesh.measure.sum() == pytest.approx(0.1 * 0.1 * 0.01)


def test_xdmf_is_read_at_its_nodes_and_coefficients_of_elements_are_refused(shared, cli):
    folder = shared / "mesh-formats/dolfinx"
    table = pd.DataFrame({"file": ["no_checkpoint"], "k": [1.0]})
    assert cd.read(table, folder / "no_checkpoint.xdmf", inputs="k").shape == (1, 5, 729)
    with pytest.raises(cd.DataError, match="coefficients of finite elements"):
        cd.read(folder / "checkpoint.xdmf", outputs="label_u")
