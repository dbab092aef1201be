package adastep.internal;

import java.net.URL;
import java.nio.charset.StandardCharsets;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.commons.io.IOUtils;
import org.apache.commons.io.function.Uncheck;
import org.jspecify.annotations.Nullable;

/** Reads the Python modules in the resource directory {@code adastep/python}. */
public final class PythonSource {
  private static final Pattern IMPORT_PATTERN =
      Pattern.compile("^from (\\w+) import (?:\\([^)]*\\)|.*)$", Pattern.MULTILINE);
  private static final String DOCSTRING_END = "\"\"\"\n";

  private PythonSource() {}

  /**
   * Returns {@code moduleName} as one self-contained file. Each import from another module of the
   * directory is replaced by that module's code.
   */
  public static String readModule(String moduleName) {
    return IMPORT_PATTERN
        .matcher(Uncheck.apply(IOUtils::toString, findModule(moduleName), StandardCharsets.UTF_8))
        .replaceAll(match ->
            Matcher.quoteReplacement(
                match.group(1).equals(moduleName) || findModule(match.group(1)) == null
                    ? match.group()
                    : readCode(match.group(1))));
  }

  private static String readCode(String moduleName) {
    String source = readModule(moduleName);
    return source.substring(source.indexOf(DOCSTRING_END) + DOCSTRING_END.length());
  }

  private static @Nullable URL findModule(String moduleName) {
    return PythonSource.class.getResource("/adastep/python/" + moduleName + ".py");
  }
}
