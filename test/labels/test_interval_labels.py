import pytest

from eye_detection_ros.errors import InputError
from eye_detection_ros.labels import Interval, read_intervals


@pytest.fixture
def parse_intervals(tmp_path):
    def write_and_read(text):
        (tmp_path / "events.csv").write_text(text, encoding="utf-8")
        return read_intervals(tmp_path / "events.csv")

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        "kind,start_s,end_s\nlong_glance,62.5,66",
        "\ufeffDrive 7\r\nStart (s);End (s);Event\r\n62,5;66,0;Long glance\r\n62,5;66;LONG-GLANCE",
        "kind,start_s,duration_ms\nlong_glance,1:02.5,3500",
        "kind;start_s;end_s\nlong_glance;62.5;66.000",
        "kind,start_ns,end_ms\nlong_glance,62500000000,66000",
    ],
)
def test_file_variants_give_the_same_interval(parse_intervals, text):
    assert parse_intervals(text) == [Interval("long_glance", 62_500_000_000, 66_000_000_000)]


def test_an_interval_may_be_in_frames_and_name_its_stream(parse_intervals):
    assert parse_intervals("video,topic,kind,start_frame,end_frame\na.mp4,/cam,blink,3,7") == [
        Interval("blink", 3, 7, in_frames=True, recording="a.mp4", source="/cam")
    ]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("kind,start,end\nblink,1,2", "start_ns, start_ms, start_s, start_frame"),
        ("kind,start_frame,end_s\nblink,1,2", "requires end_frame"),
        ("kind;start_s;duration_ms\nsleep;62;3.500", "line 2: duration_ms '3.500' is ambiguous"),
        ("start_s,end_s\n1,2", "no column kind"),
        ("kind,start_s,end_s\nyawn,1,2", "line 2: kind must be one of blink, closure"),
        ("kind,start_s,end_s\nblink,2,1", "line 2: end_s 1 .* start_s 2"),
        ("kind,start_s,end_s\nblink,2,", "line 2: end_s is empty"),
        ("kind,start_s,end_s\n", "no label rows"),
    ],
)
def test_invalid_interval_is_rejected(parse_intervals, text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        parse_intervals(text)
