import numpy as np
import pytest

import cdeeponet as cd

F, U = np.random.default_rng(0).normal(size=(2, 7, 4)).round(4)


def text(table=U, separator=",", before="", label=None, end="\n"):
    rows = ([*([label.format(i)] if label else []), *map(str, row)] for i, row in enumerate(table))
    return before + "".join(separator.join(row) + end for row in rows)


@pytest.fixture
def read(tmp_path):
    def from_text(outputs, inputs=None, **options):
        (tmp_path / "f.csv").write_text(inputs or text(F), encoding="utf-8")
        (tmp_path / "u.csv").write_text(outputs, encoding="utf-8", newline="")
        return cd.read(tmp_path / "f.csv", tmp_path / "u.csv", **options)

    return from_text


SAVED = {
    "clean": text(),
    "tabs": text(separator="\t"),
    "aligned": text(separator="   ", label=" "),
    "decimal commas": text(separator=";").replace(".", ","),
    "quoted": '"' + text(separator='","', end='"\n"').replace(".", ",")[:-1],
    "windows": text(before="\ufeff", end="\r\n"),
    "header": text(before="a,b,c,d\n"),
    "numbered header": text(before="u1,u2,u3,u4\n"),
    "title and header": text(before="Run 12, rig 3\n\nu1,u2,u3,u4\n"),
    "padded title": text(before="Results,,,\n,,,\n"),
    "comment": text(before="# 1, 2, 3, 4\n"),
    "comment among the runs": text(U[:3]) + "# restarted, twice\n" + text(U[3:]),
    "old Mac": text(before="u1,u2,u3,u4\r", end="\r"),
    "empty rows": text(end="\n\n,,,\n"),
    "trailing separator": text(end=",\n"),
    "pandas": text(before=",0,1,2,3\n", label="{}"),
    "pandas without its index": text(before="0,1,2,3\n"),
    "row numbers": text(label="{}"),
    "row names": text(before="case,a,b,c,d\n", label="run-{}"),
    "R": text(before='"a" "b" "c" "d"\n', separator=" ", label='"{}"'),
    "few units": text(before="a,b,c,d\n,-,,\n"),
    "units": text(before="a,b,c,d\nK,-,-,-\n"),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_table_as_people_save_it_is_the_clean_one(read, how):
    data = read(SAVED[how])
    np.testing.assert_equal((data.inputs, data.coords, data.outputs), (F, None, U))


@pytest.mark.parametrize("header", ["t=0,t=0.5,t=2,t=4\n", "run,0,0.5,2,4\n"])
def test_coordinates_in_the_header_are_used(read, header):
    data = read(text(before=header, label="{}" * header.startswith("run")))
    np.testing.assert_equal((data.coords, data.outputs), ([0, 0.5, 2, 4], U))


def test_a_first_row_that_may_be_coordinates_is_asked_about(read):
    table = text(before="0,0.5,1,1.5\n")
    with pytest.raises(cd.FileError, match=r"line 1.*--header"):
        read(table)
    data = read(table, text(F, before="0,0.5,1,1.5\n"), header=True)
    np.testing.assert_equal((data.inputs, data.coords, data.outputs), (F, [0, 0.5, 1, 1.5], U))


@pytest.mark.parametrize("missing", ["", "NA", "NaN", "#N/A"])
def test_a_missing_output_is_masked_and_never_zero(read, missing):
    with pytest.warns(cd.CdeeponetWarning, match="1 values"):
        data = read(text().replace(str(U[0, 0]), missing))
    assert np.isnan(data.outputs[0, 0]) and data.mask.sum() == U.size - 1


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (text().replace(str(U[3, 1]), "1.5 K"), "line 4, column 2: '1.5 K'"),
        (text().replace(str(U[0, 0]), "#DIV/0!"), "line 1, column 1"),
        (text()[:-10], "line 7: 3 cells"),
        (text(label="run {}") + "Total,1,2,3,4\n", "'Total' is no run"),
        ("1,234;5,678\n" * 7, "--decimal"),
        (text(U[:5]), "7 and 5 functions"),
        ("nothing to see\n", "no rows of numbers"),
        (text().encode("utf-16-le").decode(), "UTF-8"),
    ],
    ids=["unit", "first cell", "cut", "total", "comma", "count", "prose", "utf-16"],
)
def test_what_cannot_be_read_is_named(read, table, message):
    with pytest.raises(cd.CdeeponetError, match=message):
        read(table)


def test_two_tables_in_different_orders_are_joined_on_their_row_names(read):
    backwards = "".join(text(label="run {}").splitlines(keepends=True)[::-1])
    np.testing.assert_equal(np.asarray(read(backwards, text(F, label="run {}")).outputs), U)


def test_one_table_may_hold_both(tmp_path):
    (tmp_path / "a.csv").write_text(text(np.c_[F, U], before="f1,f2,f3,f4,u1,u2,u3,u4\n"))
    data = cd.read(tmp_path / "a.csv")
    np.testing.assert_equal((data.inputs, data.outputs), (F, U))


def test_the_hydraulic_tables_open(shared):
    data = cd.read(shared / "hydraulic/VS1.txt", shared / "hydraulic/TS1.txt")
    np.testing.assert_equal(data.outputs, np.loadtxt(shared / "hydraulic/TS1.txt"))


def test_runs_in_columns_beside_a_column_of_times_are_asked_about(read):
    t = [0, 0.5, 1, 1.5]
    inputs, outputs = (text(np.c_[t, table.T]) for table in (F, U))
    with pytest.raises(cd.DataError, match="--runs-last"):
        read(outputs, inputs)
    data = read(outputs, inputs, runs_last=True)
    np.testing.assert_equal((data.inputs, data.coords, data.outputs), (F, t, U))
