import pytest

from byleave_broker.egress.client import WebRequest
from byleave_broker.egress.url import parse_url


@pytest.mark.parametrize(
    ("text", "spelling", "sent", "resource"),
    [
        ("HTTP://A.Test:80", "http://a.test", "/", "a.test:80"),
        ("https://a.test:80/x?#y", "https://a.test:80/x?#y", "/x?", "a.test:80"),
        ("https://a.test:/a/./../../b", "https://a.test/b", "/b", "a.test:443"),
        ("http://a.test/é %2F?{ }", "http://a.test/%C3%A9%20%2F?{%20}", "/%C3%A9%20%2F?{%20}", "a.test:80"),
        ("http://Bücher.test:81/", "http://xn--bcher-kva.test:81/", "/", "xn--bcher-kva.test:81"),
        ("http://[2001:db8::1]/", "http://[2001:db8::1]/", "/", "[2001:db8::1]:80"),
    ],
)
def test_a_url_has_one_spelling(text, spelling, sent, resource):
    url = parse_url(text)
    assert (str(url), WebRequest(url).route.path.decode(), url.target.resource) == (spelling, sent, resource)


@pytest.mark.parametrize(
    "text",
    ["a.test", "http:a.test", "http://a.test:0", "http://a.test:x", "http://a\\@b.test", "http://a.test/\t"],
)
def test_what_is_no_web_url_is_refused(text):
    with pytest.raises(ValueError):
        parse_url(text)


def test_a_redirect_may_be_relative():
    base = parse_url("https://a.test/x/y?q")
    found = [str(parse_url(text, base)) for text in ("z", "../z?r", "//b.test", "http://b.test/?")]
    assert found == ["https://a.test/x/z", "https://a.test/z?r", "https://b.test", "http://b.test/?"]
