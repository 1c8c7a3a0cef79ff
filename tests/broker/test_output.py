from hypothesis import given
from hypothesis import strategies as st

from byleave_broker.output import Output
from byleave_broker.secrets import RedactedStream, Secrets

pieces = st.lists(st.sampled_from([b"made", b"-up-", b"111", b"m", b"\n", b"x"]), max_size=30)


@given(pieces)
def test_a_secret_is_masked_however_the_stream_is_split(chunks):
    secrets = Secrets()
    secrets.add("made-up-111")
    stream = RedactedStream(secrets)
    passed = b"".join(map(stream.feed, chunks)) + stream.finish()
    assert passed == b"".join(chunks).replace(b"made-up-111", b"[secret]")


@given(st.lists(st.text("aé€", max_size=20), max_size=40), st.sampled_from([None, 1, 3]))
def test_pages_join_up_to_the_whole_output(tmp_path_factory, lines, limit):
    output = Output(16, Secrets(), str(tmp_path_factory.getbasetemp()))
    output.feed("\n".join(lines).encode())
    pages, position, more = [], 0, True
    while more:
        page, more = output.page(position, limit)
        assert len(page) <= 16
        assert page.count(b"\n") <= (limit or 16)
        position += len(page)
        pages.append(page.decode())
    output.close()
    assert "".join(pages) == "\n".join(lines)
