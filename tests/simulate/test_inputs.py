import numpy as np
import pytest

from tensormill import Refused, open_dataset
from tensormill.simulate import generator
from tensormill.simulate.inputs import InputTable
from tensormill.simulate.parameters import Parameter
from tensormill.tables.dialect import Dialect

TABLE = "y,remark,x\n0.5,déjà,1.25\n-0.25,b,1.5\n0.75,c,1.75\n"
INPUTS = {"in": [Parameter("x", 1.0, 2.0, "in"), Parameter("y", -1.0, 1.0, "in")]}


@pytest.fixture
def from_table(simulate, tmp_path):
    def run(content, **settings):
        (tmp_path / "inputs.csv").write_text(content)
        model = generator("out", "in")(lambda sample: [sample["x"] + sample["y"], sample["x"] * sample["y"]])
        return simulate(model, inputs=tmp_path / "inputs.csv", **settings)

    return run


@pytest.fixture
def rows(tmp_path):
    def read(content, datasets=INPUTS):
        (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        found = InputTable(tmp_path / "t.csv", Dialect(), datasets).rows()
        return [row if isinstance(row, str) else np.frombuffer(row).tolist() for row in found]

    return read


def test_each_row_is_a_sample_and_only_a_changed_or_new_one_is_computed(from_table, tmp_path):
    from_table(TABLE)
    assert from_table(TABLE.replace("-0.25", "0.25").replace(",c,", ",d,") + "0,e,1\n").items.built == 2
    assert open_dataset(tmp_path / "out")[:]["sum"].tolist() == [1.75, 1.75, 2.5, 1.0]


def test_a_bad_row_fails_with_its_line_and_moves_no_other(from_table, failed, tmp_path):
    from_table(TABLE + "0.5,short\n0.5,f,oops\n0.5,g,1\n")
    assert failed()[3]["reason"] == "inputs.csv, line 5: 2 cells, but the header has 3"
    assert failed()[4]["reason"] == 'inputs.csv, line 6, column "x": "oops" is not a finite number'
    assert open_dataset(tmp_path / "out")[:]["sample_idx"].tolist() == [0, 1, 2, 5]


def test_a_grid_axis_that_the_table_lacks_crosses_with_its_rows(from_table, tmp_path):
    text = "name;min;max;domain;steps\nx;1;2;in;\ny;0;1;in;2\nsum;0;0;out;\nproduct;0;0;out;\n"
    from_table("x\n1.25\n1.5\n", text=text)
    found = open_dataset(tmp_path / "out")[:]
    assert (found["sum"].tolist(), found["draw_idx"].tolist()) == ([1.25, 2.25, 1.5, 2.5], [0, 0, 1, 1])


def test_more_samples_than_rows_are_refused(from_table):
    with pytest.raises(Refused, match=r"--num-samples is 5, but .* gives 3"):
        from_table(TABLE, num_samples=5)


@pytest.mark.parametrize(
    "content",
    [
        TABLE.replace(",", ";").replace(".", ","),
        TABLE.replace("y,remark,x", " Y , Remark,X "),
        "Runs of June\n\n" + TABLE.replace("\n", "\r\n\r\n"),
        TABLE.encode("utf-16"),
        TABLE.encode("cp1252"),
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(rows, content):
    assert rows(content) == [[1.25, 0.5], [1.5, -0.25], [1.75, 0.75]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,yy\n1,2\n", 'no column "y", an input of "in"; did you mean "yy"'),
        ("a,b\n1,2\n", 'no column "x"'),
        ("x,y\n1,2 mm\n1,3 mm\n", 'column "y": "2 mm" is not a number'),
        ("x,y\n1,\n2,\n", 'the column "y" is empty'),
    ],
)
def test_an_absent_or_misread_column_is_refused_by_name(rows, content, message):
    with pytest.raises(Refused, match=message):
        rows(content)


def test_a_spreadsheets_row_of_totals_does_not_pass_as_a_sample(rows):
    assert rows("run,x,y\na,1,0.25\nb,1,0.5\nTotal,2,0.75\n")[2] == "t.csv, line 4: a row of totals is no sample"


def test_inputs_that_differ_only_in_case_are_not_mixed_up(rows):
    radii = {"in": [Parameter("r", 0.0, 9.0, "in"), Parameter("R", 0.0, 9.0, "in")]}
    assert rows("R,r\n2,1\n", radii) == [[1, 2]]
    with pytest.raises(Refused, match='no column "R"'):
        rows("r,other\n2,1\n", radii)
