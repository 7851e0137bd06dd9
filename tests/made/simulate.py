"""A small sweep of the built-in eye."""

PARAMETERS = """\
name;min;max;domain;role_Wavefront;weight_Wavefront
PupilD;2;6;eye;feature;0
EyeT;23;25;eye;feature;0
AngleHor;-20;20;eye;feature;0
AberrationZ1;0;0;aberration;ignore;0
AberrationZ5;0;0;aberration;target;1
AberrationZ13;0;0;aberration;target;4
"""


def settings(folder):
    (folder / "parameters.csv").write_text(PARAMETERS)
    return {"parameters": folder / "parameters.csv", "generators": "eye", "num_samples": 24, "seed": 1}
