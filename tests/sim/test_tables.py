import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from entropy_sim.errors import InputError
from entropy_sim.tables import MAX_BYTES, MAX_LINES, read_table

CLEAN = "x,y,z\n0,-1.5,1\n2.25,0,1e1\n"


def columns(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    table = read_table(path)
    return [table.column(name, "m").tolist() for name in "xyz"]


SAVED_AS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": CLEAN.replace(",", "   "),
    "comma and space": CLEAN.replace(",", ", "),
    "upper case": CLEAN.upper(),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "no final newline": CLEAN.strip(),
    "closing commas": CLEAN.replace("\n", ",\n"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "title": "Flight 3, hall B\nSaved 2024-05-01\n\n" + CLEAN,
    "title in Latin-1": "Höhe\n".encode("latin-1") + CLEAN.encode(),
    "comments": "# x,y,z\n0,-1.5,1 # start\n#9,9,9\n####\n% note\n2.25,0,1e1\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "quoted": '"x","y","z"\n"0","-1,5","1"\n"2,25","0","10"\n',
    "typeset minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "reordered, with text": "z,note,x,y\n1,start,0,-1.5\n10,,2.25,0\n",
    "units": "x [cm],Y (m),z_mm\n0,-1.5,1000\n225,0,10000\n",
    "commented header, row of units": "# x_cm,y,z\ncm,m,mm\n0,-1.5,1000\n225,0,10000\n",
    "row of units": "x,y[m],z\ncm,m,[mm]\n0,-1.5,1000\n225,0,10000\n",
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_way_of_saving_gives_the_same_numbers(tmp_path, form):
    assert columns(tmp_path / "a.csv", SAVED_AS[form]) == [[0, 2.25], [-1.5, 0], [1, 10]]


REFUSED = {
    "is empty": "\n \n",
    "has no rows of numbers": "x,y,z\n",
    "line 4: has 2 values.*cut short": CLEAN + "1,2",
    "line 2: has 2 values, and line 1 has 3$": "x,y,z\n1,2\n3,4\n",
    "line 4: has 4 values": CLEAN + "1,2,3,4\n",
    "line 4: column 2 is empty": CLEAN + "1,,3\n",
    "line 4: column 3 holds 'nan'": CLEAN + "1,2,nan\n",
    "line 4: column 3 holds '1e999'": CLEAN + "1,2,1e999\n",
    "line 4: column 1 holds '#DIV/0!'": CLEAN + "#DIV/0!,2,3\n",
    "line 2: column 1 holds '#N/A'": "x y z\n#N/A 2 3\n1 2 3\n",
    "line 2: mixes numbers with text": "x,y,z\n1,a,b\n1,2,3\n",
    "line 2: 1,250 could mean 1.250 or 1250": "x;y;z\n1,250;0;1\n",
    "one column named x, and has 2": "x,x,z\n1,2,3\n",
    "column 1 is in 'ft'": "x[ft],y,z\n1,2,3\n",
    "line 1: gives units": "cm,cm,cm\n1,2,3\n",
    "line 1: is longer than": "1," * 6000,
    "is not UTF-8 text": bytes(range(256)),
    "save it as CSV in UTF-8": CLEAN.encode("utf-16"),
    "may have 250000 at most": "0,0,1\n" * (MAX_LINES + 1),
    "is larger than 8 MB": b"1" * (MAX_BYTES + 1),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, cause):
    with pytest.raises(InputError, match=rf"a\.csv.*{cause}"):
        columns(tmp_path / "a.csv", REFUSED[cause])


@pytest.mark.parametrize(("name", "cause"), [("missing.csv", "No such file"), ("", "Is a directory")])
def test_what_is_not_a_file_is_refused(tmp_path, name, cause):
    with pytest.raises(InputError, match=f"{name}: cannot be read: {cause}"):
        read_table(tmp_path / name)


@settings(max_examples=40, derandomize=True, database=None, deadline=None)
@given(
    rows=st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 3), min_size=1, max_size=5),
    separator=st.sampled_from([",", ";", "\t", " ", ", "]),
)
def test_numbers_survive_exactly(tmp_path_factory, rows, separator):
    text = "\n".join(separator.join(map(str, row)) for row in ["xyz", *rows])
    assert columns(tmp_path_factory.getbasetemp() / "exact.csv", text) == np.transpose(rows).tolist()
