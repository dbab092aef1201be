package adastep.cli.chart;

import com.github.mustachejava.DefaultMustacheFactory;
import com.github.mustachejava.MustacheFactory;
import java.io.StringWriter;
import java.util.Base64;
import java.util.Map;

/**
 * Renders self-contained HTML pages that share one stylesheet. A template is a page body in the
 * resource directory {@code adastep/cli/pages}. {@code {{name}}} is escaped; use the unescaped
 * {@code {{{name}}}} only for the result of {@link Chart#toSvg}.
 */
public final class Page {
  private static final MustacheFactory TEMPLATES = new DefaultMustacheFactory("adastep/cli/pages");

  private Page() {}

  /**
   * Renders the Mustache template {@code templateName} with {@code templateValues}, a map or
   * record.
   */
  public static String renderPage(String templateName, String title, Object templateValues) {
    return renderTemplate(
        "page", Map.of("title", title, "body", renderTemplate(templateName, templateValues)));
  }

  /** Encodes {@code pngBytes} as a data URI. */
  public static String toDataUri(byte[] pngBytes) {
    return "data:image/png;base64," + Base64.getEncoder().encodeToString(pngBytes);
  }

  private static String renderTemplate(String templateName, Object templateValues) {
    return TEMPLATES
        .compile(templateName + ".mustache")
        .execute(new StringWriter(), templateValues)
        .toString();
  }
}
