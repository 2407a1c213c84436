"""A Report in a notebook."""

from xml.etree import ElementTree

from support import head, linear_ce

import autochunk


def parsed(report):
    return ElementTree.fromstring(f"<root>{report._repr_html_()}</root>")


def test_a_report_shows_its_charts():
    page = parsed(autochunk.explain(linear_ce, *head(), num_chunks=4))
    assert len(list(page.iter("svg"))) >= 2
    assert "F.cross_entropy" in "".join(page.itertext())


def test_a_report_without_charts_shows_its_text_as_text():
    page = parsed(autochunk.Report(0, 0, [], [], [], "failed: <class 'b'>"))
    assert [(e.tag, e.text) for e in page] == [("pre", "failed: <class 'b'>")]
