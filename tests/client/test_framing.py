import pytest
from hypothesis import given
from hypothesis import strategies as st

from byleave.framing import MAX_FRAME, MAX_VALUES, Deframer, PeerViolation, decode, encode, frame
from byleave.results import Change, Denial, Result


@given(st.lists(st.binary(max_size=20)), st.integers(1, 30))
def test_frames_come_out_the_same_however_the_bytes_are_split(payloads, size):
    stream, deframer, taken = b"".join(map(frame, payloads)), Deframer(), []
    for start in range(0, len(stream), size):
        deframer.feed(stream[start : start + size])
        taken += iter(deframer.take, None)
    assert taken == payloads


def test_an_oversized_frame_is_refused_from_its_header():
    deframer = Deframer()
    deframer.feed((MAX_FRAME + 1).to_bytes(4, "big"))
    with pytest.raises(PeerViolation, match="32 MiB"):
        deframer.take()


def nested(depth):
    return b'{"a":' * (depth - 1) + b"{}" + b"}" * (depth - 1)


@pytest.mark.parametrize(
    "payload", [b'{"a":1,"a":2}', b'{"a":NaN}', b"[]", b"{} {}", b"\xff", b"", nested(65), b"[" * 100_000]
)
def test_doubtful_json_is_refused(payload):
    with pytest.raises(PeerViolation):
        decode(payload)


def test_json_at_the_nesting_limit_is_accepted():
    assert encode(decode(nested(64))) == nested(64)


@pytest.mark.parametrize("item", [0, "", ',[{"', "\\", '\\",'])
def test_values_are_counted_and_marks_in_text_are_not(item):
    most = {"a": [item] * (MAX_VALUES - 1)}
    assert decode(encode(most)) == most
    with pytest.raises(PeerViolation, match="250,000 values"):
        decode(encode(most | {"b": item}))


def test_a_result_from_a_later_release_is_read():
    result = Result("c1", "ls", "ok", denials=(Denial(*"abcde"),), changes=(Change("\udcff", "added"),))
    sent = decode(encode(result.to_json())) | {"later": 1}
    sent["denials"][0]["later"] = 1
    assert Result.from_json(sent) == result
