package adastep.checkpoint.format;

import adastep.BadInputException;
import java.util.Collection;
import java.util.List;
import java.util.regex.Pattern;

/** Selects one of the networks in a training checkpoint. */
final class ModuleSelector {
  private static final Pattern EMA_PATTERN = Pattern.compile("(?i)(?<![a-z]|non_)ema(?![a-z])");

  private ModuleSelector() {}

  /**
   * Returns the single element of {@code names}, or else the single name that denotes EMA weights.
   */
  static String selectName(String fileName, Collection<String> names) {
    List<String> sortedNames = names.stream().sorted().toList();
    List<String> selectedNames =
        sortedNames.size() == 1
            ? sortedNames
            : sortedNames.stream().filter(name -> EMA_PATTERN.matcher(name).find()).toList();
    if (selectedNames.size() != 1) {
      throw new BadInputException(
          "%s: contains %d networks, including %s and %s: save the state dict of one"
              .formatted(
                  fileName,
                  sortedNames.size(),
                  Config.quoteString(sortedNames.getFirst()),
                  Config.quoteString(sortedNames.get(1))));
    }
    return selectedNames.getFirst();
  }
}
