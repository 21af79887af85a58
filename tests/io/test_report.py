from lithoflow.io.report import Section, render_report


def test_report_escapes_user_text():
    text = "<script>alert(1)</script>"
    page = render_report(text, [Section(text, text, [{text: text}])])
    assert "<script>" not in page
    assert page.count("&lt;script&gt;") == 6
