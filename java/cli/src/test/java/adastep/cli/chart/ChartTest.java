package adastep.cli.chart;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.ByteArrayInputStream;
import java.util.List;
import java.util.stream.IntStream;
import javax.xml.parsers.DocumentBuilderFactory;
import org.junit.jupiter.api.Test;
import org.w3c.dom.Document;
import org.w3c.dom.Element;
import org.w3c.dom.NodeList;

class ChartTest {
  private static final String MARKUP = "<script>a & \"b\"</script>";
  private static final double[] X_VALUES = {1, 2, 3, 4};

  record TemplateValues(String text, String imageUri, String chart) {}

  @Test
  void escapesMarkupInLabels() throws Exception {
    Document svg =
        parseSvg(
            new Chart("title " + MARKUP)
                .xLabel("x " + MARKUP)
                .addLine("<script>&", X_VALUES, X_VALUES)
                .addErrorBars("other", X_VALUES, X_VALUES, X_VALUES));
    assertThat(listTexts(svg)).contains("title " + MARKUP, "x " + MARKUP, "<script>&", "other");
    assertThat(svg.getElementsByTagName("script").getLength()).isZero();
  }

  @Test
  void omitsValuesOutsideAxisDomain() throws Exception {
    Document svg =
        parseSvg(
            new Chart("").logY().addPoints("a", X_VALUES, new double[] {1, 0, Double.NaN, 100}));
    assertThat(svg.getElementsByTagName("circle").getLength()).isEqualTo(2);
  }

  @Test
  void twelveSeriesHaveDistinctColorsAndOneLegendEntryEach() throws Exception {
    Chart chart = new Chart("");
    List<String> names =
        IntStream.range(0, 12).mapToObj(i -> "quadratic, dpmpp-2m-sde " + i).toList();
    names.forEach(
        name -> chart.addLine(name, X_VALUES, X_VALUES).addPoints(name, X_VALUES, X_VALUES));
    Document svg = parseSvg(chart);
    assertThat(listTexts(svg)).containsOnlyOnceElementsOf(names);
    NodeList paths = svg.getElementsByTagName("path");
    assertThat(
            IntStream.range(0, paths.getLength())
                .mapToObj(i -> ((Element) paths.item(i)).getAttribute("stroke"))
                .filter(color -> color.startsWith("rgb"))
                .distinct())
        .hasSizeGreaterThanOrEqualTo(12);
  }

  @Test
  void rendersRowLabels() throws Exception {
    Document svg = parseSvg(new Chart("").addRow("leading", X_VALUES).addRow(MARKUP, 2, 0.5));
    assertThat(listTexts(svg)).contains("leading", MARKUP);
    assertThat(svg.getElementsByTagName("circle").getLength()).isEqualTo(5);
  }

  @Test
  void pageEscapesAllValuesExceptCharts() {
    String chartSvg =
        new Chart("one point").addPoints("a", new double[] {1}, new double[] {1}).toSvg();
    String html =
        Page.renderPage(
            "test",
            MARKUP,
            new TemplateValues(MARKUP, Page.toDataUri(new byte[] {1, 2, 3}), chartSvg));
    assertThat(html)
        .contains("<h1>&lt;script&gt;", "<p>&lt;script&gt;", "data:image/png;base64,AQID", chartSvg)
        .doesNotContain("<script");
  }

  private static Document parseSvg(Chart chart) throws Exception {
    return DocumentBuilderFactory.newInstance()
        .newDocumentBuilder()
        .parse(new ByteArrayInputStream(chart.toSvg().getBytes(UTF_8)));
  }

  private static List<String> listTexts(Document svg) {
    NodeList nodes = svg.getElementsByTagName("text");
    return IntStream.range(0, nodes.getLength())
        .mapToObj(i -> nodes.item(i).getTextContent().strip())
        .toList();
  }
}
