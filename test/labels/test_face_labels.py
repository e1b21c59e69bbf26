import math

import pytest

from eye_detection_ros import Lids, Point
from eye_detection_ros.errors import InputError
from eye_detection_ros.labels import LabelledFace, read_labels

HEADER = "image,right_x,right_y,left_x,left_y"
CLEAN = f"{HEADER},state\na.png,160.5,110,232,111.25,open\nb.png,,,,,\n"


@pytest.fixture
def parse_labels(tmp_path):
    def write_and_read(text):
        (tmp_path / "labels.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_labels(tmp_path / "labels.csv")

    return write_and_read


def test_a_csv_gives_faces_and_face_free_images(parse_labels, tmp_path):
    with_face, without = parse_labels(CLEAN)
    assert with_face.image == tmp_path / "a.png"
    assert with_face.faces[0].centers == ((160.5, 110), (232, 111.25))
    assert with_face.faces[0].left_eye.state == "open"
    assert without.faces == ()


VARIANTS = {
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".5", ",5").replace(".25", ",25"),
    "three decimals": CLEAN.replace(",", ";").replace(".5", ",500").replace(".25", ",250"),
    "tabs": CLEAN.replace(",", "\t"),
    "Excel's sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title rows": "Eyes, cabin camera\nImage\n\n" + CLEAN,
    "spaces": CLEAN.replace(",", " , "),
    "empty rows and columns": CLEAN.replace("\n", ",,\n,,,,\n\n"),
    "letter case": CLEAN.replace("open", "OPEN").replace(HEADER, HEADER.upper()),
    "spelt-out names": CLEAN.replace(HEADER, "File name,Right eye X (px),rightEyeY,Left X,LY"),
    "1.0 for 1": CLEAN.replace("110", "110.0"),
    "N/A": CLEAN.replace(",,,,,", ",N/A,N/A,nan,-,"),
    "short row": CLEAN.replace(",,,,,", ""),
    "pasted twice": CLEAN + CLEAN,
}


@pytest.mark.parametrize("text", VARIANTS.values(), ids=VARIANTS)
def test_file_variants_give_the_same_labels(parse_labels, text):
    assert parse_labels(text) == parse_labels(CLEAN)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "no header row"),
        (HEADER, "no label rows"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.encode("utf-16-le"), "not UTF-8"),
        (CLEAN.replace("160.5", "abc"), "line 2: right_x must be a number.*'abc'"),
        (CLEAN.replace("160.5", "inf"), "line 2: right_x must be a number"),
        (CLEAN.replace("160.5", ""), "line 2: right_x and right_y must both"),
        (CLEAN.replace("160.5", "160,5"), "line 2: 7 cells for 6"),
        (CLEAN.replace("160.5", '"1,605"'), "line 2: right_x '1,605' is ambiguous"),
        (f'{HEADER}\na.png,"1,5",2,1.605,4', "left_x '1.605' is ambiguous"),
        (CLEAN.replace("open", "1"), "line 2: state must be one of open, closed, hidden"),
        (CLEAN.replace("a.png", ""), "line 2: image is empty"),
        (CLEAN.replace(",,,,,", ",0,0,0,0,"), "line 3: both eyes"),
        (CLEAN.replace("left_y", "height"), "lacks left_y"),
        (CLEAN.replace("left_y", "left_x"), "more than one column for left_x"),
        (CLEAN.replace("state", "right_stat"), "did you mean right_state"),
        ("image,x1,y1,x2,y2\na.png,1,2,3,4", "no label columns"),
        ("stamp,state\n1,open", "stamp_ns, stamp_ms, stamp_s"),
        ("stamp_ns,state\n1.70001E+18,open", "stamp_ns .* rounded"),
        ("frame,state\n12.000,open", "frame '12.000' is ambiguous"),
        ("image,gaze_yaw_deg\na.png,1", "lacks gaze_pitch_deg"),
        ("image,state,gaze_yaw,gaze_pitch\na.png,open,1,2", "expected gaze_yaw_deg"),
        ("image,gaze_yaw_deg,gaze_pitch_deg\na.png,1,", "line 2: gaze_yaw_deg and gaze_pitch_deg"),
        ("image,gaze_yaw_deg,gaze_pitch_deg\na.png,1,350", "line 2: .* from -180 to 180"),
        ("frame,state\n1.5,open", "frame must be .* integer"),
    ],
)
def test_invalid_or_ambiguous_file_is_rejected(parse_labels, text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        parse_labels(text)


@pytest.mark.parametrize(
    ("column", "cell", "stamp_ns"),
    [
        ("stamp_ns", "1700000000123456789", 1700000000123456789),
        ("stamp_s", "1700000000.123456789", 1700000000123456789),
        ("stamp_ns", '"1,700,000,000,123,456,789"', 1700000000123456789),
        ("stamp_s", '"1.200,5"', 1_200_500_000_000),
        ("stamp_s", "1\N{NO-BREAK SPACE}200", 1_200_000_000_000),
        ("Time (ms)", "40", 40_000_000),
        ("time_s", "1:02.5", 62_500_000_000),
    ],
)
def test_stamps_keep_every_digit(parse_labels, column, cell, stamp_ns):
    assert parse_labels(f"{column},state\n{cell},closed")[0].stamp_ns == stamp_ns


def test_rows_of_one_image_are_its_faces(parse_labels):
    (frame,) = parse_labels(f"{HEADER}\na.png,1,2,3,4\na.png,5,6,7,8")
    assert frame.faces == (
        LabelledFace.from_centers((1, 2), (3, 4)),
        LabelledFace.from_centers((5, 6), (7, 8)),
    )


def test_each_eye_has_its_own_state_and_a_blank_one_is_unlabelled(parse_labels):
    (wink,) = parse_labels("image,right_state,left_state\na.png,open,closed\nb.png,,")
    assert (wink.faces[0].right_eye.state, wink.faces[0].left_eye.state) == ("open", "closed")
    assert wink.faces[0].centers is None


def test_lid_points_are_read_and_shift_with_the_centers(parse_labels):
    lids = ",".join(f"right_{part}_{axis}" for part in ("outer", "inner", "upper", "lower") for axis in "xy")
    (frame,) = parse_labels(f"{HEADER},{lids}\na.png,10,10,50,10,3,11,17,11,10,7,10,13")
    eye = frame.faces[0].shift_by(-0.5).right_eye
    assert eye.center == (9.5, 9.5)
    assert eye.lids == Lids(Point(2.5, 10.5), Point(16.5, 10.5), Point(9.5, 6.5), Point(9.5, 12.5))


def test_bioid_files_give_the_subjects_left_eye_first(tmp_path):
    (tmp_path / "A.EYE").write_bytes(b"#LX\tLY\tRX\tRY\r\n232\t110\t161\t111\r\n")
    with pytest.raises(InputError, match=r"A\.EYE"):
        read_labels(tmp_path)
    for name in ("a.webp", "a.pgm"):
        (tmp_path / name).touch()
    (frame,) = read_labels(tmp_path)
    assert (frame.image.name, frame.faces) == ("a.pgm", (LabelledFace.from_centers((161, 111), (232, 110)),))
    (tmp_path / "A.EYE").write_text("232 110 161")
    with pytest.raises(InputError, match="four numbers"):
        read_labels(tmp_path)


@pytest.mark.parametrize("titles", ["gaze_yaw_deg,gaze_pitch_deg", "Gaze yaw (°),Gaze Pitch [degrees]"])
def test_gaze_is_read_in_degrees_and_returned_in_radians(parse_labels, titles):
    (frame,) = parse_labels(f"image,{titles}\na.png,15,-10\nunlabelled.png,,")
    assert frame.faces[0].shift_by(1).gaze == pytest.approx((math.radians(15), math.radians(-10)))


def test_requested_columns_become_attributes(tmp_path):
    (tmp_path / "labels.csv").write_text("image,state,Eye color,Color,眼镜\na.png,open,brown,red,有")
    (frame,) = read_labels(tmp_path, attribute_columns=["eye color", "眼镜", "absent"])
    assert frame.attributes == frame.faces[0].attributes == (("eye color", "brown"), ("眼镜", "有"))
